/** Maps a file's columns to fields. It knows the names of OpenAI, Anthropic, LiteLLM, OpenRouter, FOCUS and ours. */
import { RuntimeError } from "../../errors.ts";

/** Where a file has several of a field's names, the first is taken. */
const NAMES = {
  id: "run_id request_id response_id generation_id completion_id message_id upstream_id id",
  kind: "kind",
  round: "round",
  time: `start_time start_time_iso starting_at started_at charge_period_start period_start start_date start timestamp
    created_at created date_time usage_date date day hour month time`,
  clock: "time",
  end: "end_time end_time_iso ending_at ended_at charge_period_end period_end end_date end",
  model: "model model_name model_id model_permaslug model_version",
  requests: "num_model_requests requests api_requests request_count num_requests total_requests",
  input: "prompt_tokens input_tokens native_tokens_prompt tokens_prompt total_input_tokens tokens_in input",
  uncached: "uncached_input_tokens input_uncached_tokens usage_input_tokens_no_cache uncached_tokens",
  cached: `billed_cached_tokens cache_read_input_tokens cached_tokens input_cached_tokens cached_input_tokens
    cached_prompt_tokens cache_read_tokens native_tokens_cached tokens_cached usage_input_tokens_cache_read cached`,
  cache_write: "cache_creation_input_tokens input_cache_write_tokens cache_write_tokens",
  cache_write_5m: "ephemeral_5m_input_tokens usage_input_tokens_cache_write_5m",
  cache_write_1h: "ephemeral_1h_input_tokens usage_input_tokens_cache_write_1h",
  output: `completion_tokens output_tokens native_tokens_completion tokens_completion usage_output_tokens
    total_output_tokens tokens_out output`,
  reasoning: `reasoning_tokens output_reasoning_tokens thinking_tokens native_tokens_reasoning tokens_reasoning
    reasoning`,
  total: "total_tokens tokens",
  cost_pico_usd: "cost_pico_usd",
  cost: "cost spend total_cost cost_total total_spend response_cost billed_cost amount_value amount",
  currency: "currency amount_currency billing_currency",
} as const;

export type Field = keyof typeof NAMES;
export const FILE_FIELDS: readonly Field[] = Object.keys(NAMES) as Field[];

/** The fields that hold a whole number. */
export const COUNTED: readonly Field[] = FILE_FIELDS.slice(
  FILE_FIELDS.indexOf("requests"),
  FILE_FIELDS.indexOf("cost"),
);
export const isFigure = (field: Field): boolean => field === "cost" || COUNTED.includes(field);

/** The user's names for columns. An empty one means that the field is not to be read. */
export type ColumnNames = Readonly<Partial<Record<Field, string>>>;

/** A `number` comes from JSON, so its decimal mark is not ambiguous. */
export type RawCell = string | number;

/** One of the file's rows, before its cells are parsed. */
export interface RawRow {
  /** Such as `line 7`. */
  readonly place: string;
  readonly cells: Partial<Record<Field, RawCell>>;
}

export interface RawFile {
  readonly rows: RawRow[];
  /** The columns that each field was read from. */
  readonly columns: Map<Field, Set<string>>;
  /** Where rows of totals or remarks were skipped. */
  readonly skipped: string[];
  /** The file's last page says that more pages follow. */
  isCutShort: boolean;
}

export const badFile = (problem: string, remedy: string): RuntimeError =>
  new RuntimeError({ code: "invalid_usage_file", problem, remedy });

/** Objects that only wrap the figures, as in `usage.prompt_tokens_details.cached_tokens`. */
const WRAPPERS: RegExp =
  /^(?:(?:data|response|body|message|metadata|metrics|usage|usage_?object|cache_creation|\w+details)\.)+/i;

/** Signs of other currencies stay, so that `Cost (€)` is not taken for `cost`. */
const spelling = (name: string): string => name.toLowerCase().replace(/[^\p{L}\p{N}\p{Sc}]|\$/gu, "");
const bare = (name: string): string => spelling(name.replace(WRAPPERS, "")).replace(/(?:usd|utc)$/, "");

const KNOWN: ReadonlyMap<Field, string[]> = new Map(
  FILE_FIELDS.map((field) => [field, NAMES[field].split(/\s+/).map(bare)]),
);

/** The index of each field's column. */
export function mapColumns(names: readonly string[], named: ColumnNames): Map<Field, number> {
  const layout = new Map<Field, number>();
  for (const [field, name] of Object.entries(named) as [Field, string][]) {
    const index = names.includes(name) ? names.indexOf(name) : names.map(spelling).indexOf(spelling(name));
    if (name !== "" && index >= 0) layout.set(field, index);
  }
  const bareNames = names.map(bare);
  const nameDepth = (index: number): number => names[index]?.split(".").length ?? 0;
  const rival: Partial<Record<Field, Field>> = { input: "uncached", cost_pico_usd: "cost" };
  for (const [field, usual] of KNOWN) {
    if (named[field] !== undefined || named[rival[field] ?? field] !== undefined) continue;
    // OpenRouter calls its cost `usage`, which anywhere else could be tokens.
    const known = field === "cost" && bareNames.includes("byokusageinference") ? [...usual, "usage"] : usual;
    const taken = [...layout.values()];
    const [best] = known
      .flatMap((name) => bareNames.flatMap((each, index) => (each === name && !taken.includes(index) ? [index] : [])))
      .sort((a, b) => nameDepth(a) - nameDepth(b));
    if (best !== undefined) layout.set(field, best);
  }
  // These two names together are Anthropic's, whose input leaves the cache out. LiteLLM's `prompt_tokens` does not.
  const [input = -1, cached = -1] = [layout.get("input"), layout.get("cached")];
  const isAnthropic = bareNames[input] === "inputtokens" && bareNames[cached] === "cachereadinputtokens";
  if (isAnthropic && named.input === undefined) layout.set("uncached", input).delete("input");
  return layout;
}

export function noteColumns({ columns }: RawFile, layout: ReadonlyMap<Field, number>, names: readonly string[]): void {
  for (const [field, index] of layout) columns.set(field, (columns.get(field) ?? new Set()).add(names[index] ?? ""));
}
