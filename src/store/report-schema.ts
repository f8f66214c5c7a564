/** What lets reports on a large ledger open quickly, as SQLite's format 3 and PostgreSQL's format 2 make it. */
import type { SchemaDialect } from "./schema-dialect.ts";

const USAGE_SUMS: string = `runs rounds input_tokens cached_tokens output_tokens unpriced_rounds unpriced_tool_calls
  inexact_rounds new_input reread reasoning other_output tool_calls provider saved billed_as_input new_input_pico_usd
  reread_pico_usd reasoning_pico_usd other_output_pico_usd tool_calls_pico_usd provider_pico_usd saved_pico_usd
  billed_as_input_pico_usd adjustments_pico_usd`;

export const createReportTables = ({ text, integer, options }: SchemaDialect): string[] => [
  `create table usage_days (
    day ${text} not null, key ${text} not null, model ${text} not null, end_user ${text} not null, project ${text} not null,
    ${USAGE_SUMS.split(/\s+/).map((name) => `${name} ${integer} not null`)},
    primary key (day, key, model, end_user, project)
  ) ${options}`,
  "create index usage_days_by_key on usage_days (key, day)",
  `create table usage_marks (chain integer primary key, sequence ${integer} not null) ${options}`,
];
