/** The container that python, the hosted shell and javascript share. */
import { describeContainer } from "../../containers/describe.ts";
import type { Attachments } from "../../files/attachments.ts";
import { invalid } from "../../run/decode/fields.ts";
import type { KeyScope } from "../../run/scope.ts";
import type { StoredItem } from "../input.ts";
import type { ToolEntry } from "./gather.ts";

interface ContainerRequest {
  readonly id?: string;
  readonly fileIds?: readonly string[];
  readonly param: string;
}

function readContainer({ tool, param }: ToolEntry): ContainerRequest[] {
  if (tool.type === "code_interpreter") {
    const { container } = tool;
    const asked = typeof container === "string" ? { id: container } : { fileIds: container?.file_ids };
    return [{ ...asked, param: `${param}.container` }];
  }
  if (tool.type !== "shell" || !tool.environment || tool.environment.type === "local") return [];
  const { environment } = tool;
  const asked =
    environment.type === "container_reference" ? { id: environment.container_id } : { fileIds: environment.file_ids };
  return [{ ...asked, param: `${param}.environment` }];
}

/** Returns the id that the request names, if it names one, and the prompt's notes on the container's files. */
export async function decodeContainer(
  scope: KeyScope,
  entries: readonly ToolEntry[],
  attachments: Attachments,
): Promise<{ id?: string; notes: string[] }> {
  const requests = entries.flatMap(readContainer);
  const named = requests.find(({ id }) => id !== undefined);
  const other = requests.find(({ id }) => id !== undefined && id !== named?.id);
  if (other !== undefined) throw invalid(other.param, "python and the shell share one container, so name the same");
  const notes = named?.id === undefined ? [] : await describeContainer(scope, named.id, named.param);
  for (const { fileIds = [], param } of requests)
    for (const file_id of fileIds) notes.push(await attachments.add({ file_id }, param));
  return { id: named?.id, notes };
}

export function findLastContainer(items: readonly StoredItem[]): string | undefined {
  const ids = items.map((item) =>
    item.type === "shell_call" ? item.environment?.container_id : "container_id" in item && item.container_id,
  );
  return ids.findLast(Boolean) || undefined;
}
