import { randomUUID } from "node:crypto";

/** A UUID's first and last parts are all random, and come from a pool, where `randomBytes` makes a call for each. */
const twentyDigits = (uuid: string): string => uuid.slice(0, 8) + uuid.slice(-12);

/** The time comes first, so that new ids share the last page of an index, however large that has grown. */
export const newId = (prefix: string): string =>
  `${prefix}_${Date.now().toString(16).padStart(12, "0")}${twentyDigits(randomUUID())}`;
