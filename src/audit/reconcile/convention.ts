import { badFile, type Cell, type Field, type Source } from "./columns.ts";
import { isBlank } from "./numbers.ts";

/** Something that a file does one way throughout, and that a single cell may leave open: 1.234, or 01/02/2026. */
export interface Convention<Way extends string> {
  readonly flag: string;
  readonly ways: readonly [Way, Way];
  readonly fields: readonly Field[];
  /** Undefined where that way makes no sense of the cell. */
  readonly read: (cell: Cell, way: Way, field: Field) => bigint | number | undefined;
}

/** The way of the first cell that has only one reading. Where none settles it and it matters, the user must. */
export function wayOf<Way extends string>({ rows }: Source, { flag, ways, fields, read }: Convention<Way>): Way {
  let open: string | undefined;
  for (const { place, cells } of rows) {
    for (const field of fields) {
      const cell = cells[field];
      if (typeof cell !== "string" || /^\d*$|^\d{4}-/.test(cell) || isBlank(cell)) continue;
      const [first, second] = ways.map((way) => read(cell, way, field));
      if (first === second) continue;
      if (first === undefined || second === undefined) return ways[first === undefined ? 1 : 0];
      open ??= `The ${field} on ${place}, ${JSON.stringify(cell)}, can be read in two ways, and no other row settles it.`;
    }
  }
  if (open !== undefined) throw badFile(open, `Pass ${flag} ${ways[0]} or ${flag} ${ways[1]}.`);
  return ways[0];
}
