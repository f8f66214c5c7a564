import { badFile, type Field, type RawCell, type RawFile } from "./columns.ts";
import { isBlank } from "./numbers.ts";

/** A format that is fixed for a whole file, but ambiguous in a single cell such as 1.234 or 01/02/2026. */
export interface Convention<Way extends string> {
  readonly flag: string;
  readonly ways: readonly [Way, Way];
  readonly fields: readonly Field[];
  /** Undefined if the cell is invalid in that format. */
  readonly read: (cell: RawCell, way: Way, field: Field) => bigint | number | undefined;
}

/** Takes the format from the first unambiguous cell. If there is none and it matters, the user must pass the flag. */
export function detectConvention<Way extends string>(
  { rows }: RawFile,
  { flag, ways, fields, read }: Convention<Way>,
): Way {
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
