import { randomUUID } from "node:crypto";

/** A UUID's first and last groups are fully random. `randomUUID` caches entropy, so it is faster than `randomBytes`. */
const twentyDigits = (uuid: string): string => uuid.slice(0, 8) + uuid.slice(-12);

/** Ids begin with the time, so that database inserts all go to the last page of an index. */
export const newId = (prefix: string): string =>
  `${prefix}_${Date.now().toString(16).padStart(12, "0")}${twentyDigits(randomUUID())}`;
