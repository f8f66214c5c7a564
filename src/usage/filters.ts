/** Parses the filters that the ledger commands and `GET /v1/usage` share. */
import { RuntimeError } from "../errors.ts";
import type { Filter } from "../store/ledger-reader.ts";
import { parseLabel, TAG_NAME } from "./labels.ts";
import { parseBound } from "./period.ts";

export interface FilterText {
  readonly since?: string;
  readonly until?: string;
  readonly month?: string;
  readonly model?: string;
  readonly user?: readonly string[];
  readonly project?: readonly string[];
  /** Each is NAME=VALUE. */
  readonly tag?: readonly string[];
}

const invalid = (problem: string): RuntimeError => new RuntimeError({ code: "invalid_value", problem });

/** `prefix` comes before a filter's name in an error. */
export function parseFilter(given: FilterText, zone: string, prefix: "--" | ""): Filter {
  const { month, model, user, project, tag } = given;
  if (month !== undefined && !/^\d{4}-(?:0[1-9]|1[0-2])$/.test(month))
    throw invalid(`${prefix}month ${JSON.stringify(month)} is no month. Write it as 2026-07.`);
  if (month !== undefined && (given.since ?? given.until) !== undefined)
    throw invalid(`Give either ${prefix}month, or ${prefix}since and ${prefix}until.`);
  const [since, until] = (["since", "until"] as const).map((end) => {
    const text = given[end] ?? month;
    return text === undefined ? undefined : parseBound(text, end, zone, prefix);
  });
  if (since !== undefined && until !== undefined && since >= until)
    throw invalid(`${prefix}until must come after ${prefix}since.`);
  return {
    since,
    until,
    models: model === undefined ? undefined : [model],
    users: user?.map(parseLabel),
    projects: project?.map(parseLabel),
    tags: tag && parseTags(tag, prefix),
  };
}

function parseTags(texts: readonly string[], prefix: string): Filter["tags"] {
  const tags = new Map<string, (string | null)[]>();
  for (const text of texts) {
    const [, name = "", value = ""] = /^(.*?)=(.*)$/s.exec(text) ?? [];
    if (!TAG_NAME.test(name)) throw invalid(`${prefix}tag ${JSON.stringify(text)} must be written as NAME=VALUE.`);
    tags.set(name, [...(tags.get(name) ?? []), parseLabel(value)]);
  }
  return Object.fromEntries(tags);
}
