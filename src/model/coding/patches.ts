/** The arguments of `repo_browser.apply_patch`: a patch in OpenAI's V4A format, with a section for each file. */
import { isJsonObject } from "../../../harmony/message.ts";
import { parseJson } from "../../parse-json.ts";
import type { CallMistake } from "../conversation.ts";

export interface FileChange {
  readonly action: "Add" | "Update" | "Delete";
  readonly path: string;
  readonly moveTo?: string;
  /** The section's lines, each with its newline. */
  readonly diff: string;
}

/** For models that were not trained on the format. */
export const PATCH_GUIDE: string = [
  "Adds, changes and deletes files. The patch starts with the line `*** Begin Patch` and ends with `*** End Patch`.",
  "Between them, each file has one of these sections:",
  "`*** Add File: <path>`, then its lines, each after a `+`.",
  "`*** Delete File: <path>`.",
  "`*** Update File: <path>`, then for each change a line `@@`, a few unchanged lines, each after a space, the lines",
  "to remove, each after a `-`, and the lines to add, each after a `+`.",
].join("\n");

const BOUNDARY: RegExp = /^\*\*\* (?:Begin|End) Patch[\s*]*$/;
const BARE_PATCH: RegExp = /^\s*\*\*\* Begin Patch/;
const PATCH_END: RegExp = /^\*\*\* End Patch[\s*]*$/;
const FILE_HEADER: RegExp = /^\*\*\* (Add|Update|Delete) File: *(\S.*)\r?$/;
const MOVE_HEADER: RegExp = /^\*\*\* Move to: *(\S.*)\r?$/;
const DIFF_LINES: Readonly<Record<FileChange["action"], RegExp>> = {
  Add: /^\+/,
  Update: /^(?:[ +-]|@@|\*\*\* End of File|\r?$)/,
  Delete: /(?!)/,
};
const MAX_QUOTED_LENGTH: number = 200;

/** A line that belongs to no file is a mistake, since skipping it could lose a change. */
export function parsePatch(input: string): FileChange[] | CallMistake {
  const given = parseJson(input);
  const patch = isJsonObject(given) ? (given.patch ?? given.input) : BARE_PATCH.exec(input)?.input;
  if (typeof patch !== "string")
    return { mistake: 'the arguments must be JSON such as {"patch": "*** Begin Patch\\n…\\n*** End Patch"}' };
  const changes: FileChange[] = [];
  for (const [header = "", ...rest] of splitSections(patch)) {
    const [, action, path = ""] = FILE_HEADER.exec(header) ?? [];
    const lines = rest.slice(0, rest.findLastIndex((line) => line !== "" && line !== "\r") + 1);
    if (action === undefined) {
      const stray = lines.find((line) => line.trim() !== "");
      if (stray !== undefined) return misplaced(stray, "is in no Add File, Update File or Delete File section");
      continue;
    }
    const change = readChange(action as FileChange["action"], path.trim(), lines);
    if ("mistake" in change) return change;
    changes.push(change);
  }
  if (changes.length === 0) return { mistake: "the patch changes no file" };
  // A patch that has broken off could remove lines without adding those that replace them.
  const isWhole = PATCH_END.test(splitSections(patch).at(-1)?.[0] ?? "");
  return isWhole ? changes : { mistake: 'no file was changed, because the patch does not end with "*** End Patch"' };
}

/** Each section is its header and its lines. The model sometimes joins several patches, so a boundary starts one too. */
function splitSections(patch: string): string[][] {
  const sections: string[][] = [[""]];
  for (const line of patch.split("\n")) {
    if (BOUNDARY.test(line) || FILE_HEADER.test(line)) sections.push([line]);
    else sections.at(-1)?.push(line);
  }
  return sections;
}

function readChange(action: FileChange["action"], path: string, lines: readonly string[]): FileChange | CallMistake {
  const moveTo = action === "Update" ? MOVE_HEADER.exec(lines[0] ?? "")?.[1]?.trim() : undefined;
  const diffLines = moveTo === undefined ? lines : lines.slice(1);
  const bad = diffLines.find((line) => !DIFF_LINES[action].test(line));
  if (bad !== undefined) return misplaced(bad, `cannot stand under "${action} File"; check its first character`);
  // The model leaves the space off an unchanged line that is empty.
  const diff = diffLines.map((line) => (line === "" || line === "\r" ? ` ${line}\n` : `${line}\n`)).join("");
  return { action, path, moveTo, diff };
}

const misplaced = (line: string, fault: string): CallMistake => ({
  mistake: `no file was changed, because the line ${JSON.stringify(line.slice(0, MAX_QUOTED_LENGTH))} ${fault}`,
});

export function formatPatch(changes: readonly FileChange[]): string {
  const sections = changes.map(({ action, path, moveTo, diff }) => {
    const move = moveTo === undefined ? "" : `*** Move to: ${moveTo}\n`;
    const ending = diff === "" || diff.endsWith("\n") ? "" : "\n";
    return `*** ${action} File: ${path}\n${move}${diff}${ending}`;
  });
  return `*** Begin Patch\n${sections.join("")}*** End Patch`;
}
