import { randomBytes } from "node:crypto";

/** The time comes first, so that new ids share the last page of an index, however large that has grown. */
export const newId = (prefix: string): string =>
  `${prefix}_${Date.now().toString(16).padStart(12, "0")}${randomBytes(10).toString("hex")}`;
