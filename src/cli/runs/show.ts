/** One run as text. Whatever the model, a tool or a client wrote goes through `showControls`, and is indented. */
import {
  describeCost,
  describeStatus,
  listEndings,
  listOddities,
  MESSAGE_LABELS,
  ROUND_PART_LABELS,
} from "../../api/runs/labels.ts";
import type { WireRound, WireRoundText, WireRun, WireSpan } from "../../api/runs/wire.ts";
import type { RoundMessage } from "../../audit/runs/record.ts";
import type { RoundPartName } from "../../audit/runs/round-parts.ts";
import { countText, pluralize } from "../../usage/count-text.ts";
import { labelText } from "../../usage/labels.ts";
import { usdText } from "../../usage/money.ts";
import { showControls, styled } from "../output.ts";

const LABEL_WIDTH: number = 12;
const PROMPT_PARTS: readonly RoundPartName[] = ["cached", "reread", "new"];
const OUTPUT_PARTS: readonly RoundPartName[] = ["analysis", "commentary", "final", "framing", "other_output"];

const indent = (label: string, shown: string): string =>
  `  ${styled("dim", label.padEnd(LABEL_WIDTH))}${shown.replaceAll("\n", `\n  ${" ".repeat(LABEL_WIDTH)}`)}`;

const field = (label: string, text: string): string => indent(label, showControls(text));

export function formatRun(run: WireRun, view: "messages" | "tokens"): string {
  const { usage, rounds, messages } = run;
  const about = Object.entries({
    input: run.title,
    status: describeStatus(run),
    started: run.started_at,
    model: run.model,
    api: run.api,
    key: run.key,
    user: run.user && labelText(run.user),
    project: run.project && labelText(run.project),
    follows: run.response?.previous_response_id,
  }).flatMap(([label, text]) => (text ? field(label, text) : []));
  const total = [
    styled("bold", `Billed for ${pluralize(usage.rounds, "round")}`),
    field("input", `${countText(usage.input_tokens)}, of which ${countText(usage.cached_tokens)} as cached`),
    field("output", `${countText(usage.output_tokens)}, of which ${countText(usage.reasoning)} reasoning`),
    field("cost", describeCost(usage, usdText)),
  ];
  const blocks = [
    [styled("bold", showControls(run.id)), ...about, ...listEndings(run.response).map((text) => field("note", text))],
    ...rounds.map((round, index) => formatRound(round, rounds[index + 1], view)),
    messages?.length ? [styled("bold", "Output"), ...messages.map(formatMessage)] : [],
    total,
    run.response === null ? ["This run is not stored, so there are only its ledger entries."] : [],
    messages !== null && view === "tokens" ? ["This response has no record of its prompts."] : [],
  ];
  return blocks.flatMap((lines) => (lines.length > 0 ? lines.join("\n") : [])).join("\n\n");
}

function formatMessage(message: RoundMessage): string {
  if (message.type === "call") return field("call", `${message.name}\n${message.text}`);
  const hasFailed = message.type === "result" && message.failed;
  return field(hasFailed ? "error" : MESSAGE_LABELS[message.type].toLowerCase(), message.text.trimEnd());
}

function formatRound(round: WireRound, next: WireRound | undefined, view: "messages" | "tokens"): string[] {
  const { entry, text } = round;
  const heading = [`Round ${entry.round}`, entry.tool && `calls ${entry.tool}`, ...listOddities(entry)];
  const times = Object.entries({ prefill: entry.prefill_ms, decode: entry.decode_ms, tool: entry.tool_ms });
  const lines = [
    styled("bold", showControls(heading.filter(Boolean).join(", "))),
    ...(text === null ? [] : view === "tokens" ? formatTokens(text) : text.messages.map(formatMessage)),
    view === "messages" && formatCorrection(round, next),
    entry.repairs.length > 0 && field("repairs", entry.repairs.join(", ")),
    field("input", formatCounts(entry.input_tokens, round, PROMPT_PARTS)),
    field("output", formatCounts(entry.output_tokens, round, OUTPUT_PARTS)),
    field("time", times.flatMap(([name, ms]) => (ms === null ? [] : `${name} ${countText(ms)} ms`)).join(", ")),
    field("cost", entry.source === "unknown" ? "unknown" : usdText(entry.cost_pico_usd)),
  ];
  return lines.filter((line) => line !== false);
}

/** A round without a result that has a round after it was answered by the runtime, as after a call to no tool. */
function formatCorrection({ text }: WireRound, next: WireRound | undefined): string | false {
  if (!text || !next?.text?.exact || next.text.kept_spans === 0 || next.entry.prompt_change) return false;
  if (next.entry.kind === "compaction" || text.messages.some(({ type }) => type === "result")) return false;
  return indent("appended", formatSpans(next.text.prompt));
}

function formatCounts(total: number | null, { parts }: WireRound, names: readonly RoundPartName[]): string {
  if (total === null) return "unknown";
  const counts = names.flatMap((name) =>
    parts[name] ? `${countText(parts[name].count)} ${ROUND_PART_LABELS[name].toLowerCase()}` : [],
  );
  return [countText(total), counts.join(", ")].filter(Boolean).join(": ");
}

const formatSpans = (spans: readonly WireSpan[]): string =>
  spans.map(({ text, control }) => (control ? styled("cyan", showControls(text)) : showControls(text))).join("");

/** A prompt that goes on from the round before shows only what was added, so that a long run stays readable. */
function formatTokens({ kept_spans, prompt, output, exact }: WireRoundText): string[] {
  return [
    !exact && field("note", "The provider renders its own prompt. This is our rendering of the same messages."),
    prompt.length > 0 && indent(kept_spans > 0 ? "appended" : "prompt", formatSpans(prompt)),
    output.length > 0 && indent("generated", formatSpans(output)),
  ].filter((line) => line !== false);
}
