import Table from "cli-table3";
import { showControls } from "./output.ts";

export type TableCell = string | number;

const BORDERS: readonly string[] = ["top", "bottom", "left", "right", "mid"].flatMap((side) =>
  ["", "-mid", "-left", "-right"].map((corner) => side + corner),
);

/** The first `nameColumns` columns are aligned left, and the figures right. */
export function table(head: readonly string[], rows: readonly TableCell[][], nameColumns: number = 1): string {
  const layout = new Table({
    head: [...head],
    chars: { ...Object.fromEntries(BORDERS.map((name) => [name, ""])), middle: "  " },
    colAligns: head.map((_, column) => (column < nameColumns ? "left" : "right")),
    style: { head: [], border: [], "padding-left": 0, "padding-right": 0 },
  });
  layout.push(...rows.map((row) => row.map((cell) => showControls(String(cell)))));
  return layout.toString();
}
