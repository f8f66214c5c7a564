/** The items of `apply_patch`. The model writes one patch for many files, and an item holds one file. */
import { type FileChange, formatPatch, parsePatch } from "../../../model/coding/patches.ts";
import { clientPatch } from "../../../model/coding/trained-tools.ts";
import type { ClientTool } from "../../../model/conversation.ts";
import type { ItemByType } from "../input.ts";
import type { PatchOperation } from "../wire.ts";
import { type CallWriter, newCall } from "./client-calls.ts";

const ACTIONS = { create_file: "Add", update_file: "Update", delete_file: "Delete" } as const;

/** The API's operations have no move, and a client that ignored one would leave the file where it was. */
export const patchTool = (takesOneCall: boolean): ClientTool =>
  clientPatch((changes) => {
    if (changes.some(({ moveTo }) => moveTo !== undefined))
      return { mistake: "no file was changed, because this tool cannot move one; add the new file and delete the old" };
    if (takesOneCall && changes.length > 1)
      return { mistake: "no file was changed, because this tool takes one file in each patch" };
    return undefined;
  });

export const writePatchCalls: CallWriter = (input) =>
  (parsePatch(input) as FileChange[]).map((change) => ({
    ...newCall("apply_patch_call"),
    operation: toOperation(change),
  }));

function toOperation({ action, path, diff }: FileChange): PatchOperation {
  if (action === "Delete") return { type: "delete_file", path };
  return { type: action === "Add" ? "create_file" : "update_file", path, diff };
}

export function readPatchCall({ operation }: ItemByType<"apply_patch_call">): string {
  const { type, path, diff, move_to } = operation;
  const change = { action: ACTIONS[type], path, diff: diff ?? "", moveTo: move_to ?? undefined };
  return JSON.stringify({ patch: formatPatch([change]) });
}

export const readPatchOutput = ({ status, output }: ItemByType<"apply_patch_call_output">): string =>
  status === "failed" ? `Error: the patch failed. ${output ?? ""}`.trim() : output || "Done.";
