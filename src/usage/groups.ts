/** What usage can be grouped by. */
import { RuntimeError } from "../errors.ts";
import type { Entry } from "../store/entry.ts";
import { type Grouping, readTag, type TagGrouping } from "../store/ledger-reader.ts";
import { TAG_NAME } from "./labels.ts";
import { parseEndTime, toEntryTime } from "./period.ts";

const FIELDS = { key: "key", model: "model", run: "run_id", user: "end_user", project: "project" } as const;
const TIME_FORMATS = { day: "yyyy-MM-dd", month: "yyyy-MM" } as const;

export type TimeGroup = keyof typeof TIME_FORMATS;
export type UsageGroup = TimeGroup | keyof typeof FIELDS | TagGrouping;

/** A row's value for each of its groups. Null stands for the rounds that had none. */
export type GroupNames = readonly (string | null)[];

export const GROUPS_HELP: string = "day, month, key, model, run, user, project or tag:NAME";

export const isTimeGroup = (group: string): group is TimeGroup => Object.hasOwn(TIME_FORMATS, group);
export const isTagGroup = (group: string): group is TagGrouping => group.startsWith("tag:");

export const toGrouping = (group: Exclude<UsageGroup, TimeGroup>): Grouping =>
  isTagGroup(group) ? group : FIELDS[group];

/** Each text may name several, with commas between them. */
export function parseGroups(texts: readonly string[]): UsageGroup[] {
  const names = [...new Set(texts.flatMap((text) => text.split(",")).map((name) => name.trim()))];
  const unknown = names.find((name) =>
    isTagGroup(name) ? !TAG_NAME.test(name.slice("tag:".length)) : !isTimeGroup(name) && !Object.hasOwn(FIELDS, name),
  );
  if (unknown === undefined) return names as UsageGroup[];
  const problem = `Usage cannot be grouped by ${JSON.stringify(unknown)}.`;
  throw new RuntimeError({ code: "invalid_value", problem, remedy: `Choose from ${GROUPS_HELP}.` });
}

export const periodName = (endedAt: string, group: TimeGroup, zone: string): string =>
  parseEndTime(endedAt, zone).toFormat(TIME_FORMATS[group], { locale: "en-US" });

/** Reads an entry's value for a group. It remembers the last day or month, since time zones are slow to apply. */
export function createGroupReader(group: UsageGroup, zone: string): (entry: Entry) => string | null {
  if (isTagGroup(group)) return (entry) => readTag(entry, group.slice("tag:".length));
  if (!isTimeGroup(group)) return (entry) => entry[FIELDS[group]] ?? null;
  let last = { first: "", final: "", name: "" };
  return ({ ended_at }) => {
    if (ended_at >= last.first && ended_at <= last.final) return last.name;
    const time = parseEndTime(ended_at, zone);
    const name = periodName(ended_at, group, zone);
    last = { first: toEntryTime(time.startOf(group)), final: toEntryTime(time.endOf(group)), name };
    return name;
  };
}

/** The fields that name a row in JSON. */
export const groupFields = (groups: readonly UsageGroup[], names: GroupNames): object =>
  Object.fromEntries(groups.map((group, index) => [group === "run" ? "run_id" : group, names[index]]));
