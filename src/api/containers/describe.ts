import type { StoredContainer } from "../../store/containers.ts";
import { FILE_ROW_BYTES } from "../../store/files.ts";
import { describeAttachment } from "../files/attachments.ts";
import { memoryBudget } from "../run/history-budget.ts";
import type { KeyScope } from "../run/scope.ts";
import { notFound } from "../run/wire-errors.ts";
import { isCreatedContainerId } from "./ids.ts";

/** The model can list the others. */
const MAX_NOTES: number = 100;

export async function requireContainer({ files }: KeyScope, id: string, param?: string): Promise<StoredContainer> {
  const container = await files.containers.find(id);
  if (container !== undefined) return container;
  throw notFound(`There is no container ${JSON.stringify(id)}: it is deleted or expired.`, param);
}

/** The prompt's notes on the files that were put in a container which a request names. */
export async function describeContainer(scope: KeyScope, id: string, param: string): Promise<string[]> {
  if (isCreatedContainerId(id)) await requireContainer(scope, id, param);
  const budget = memoryBudget(scope);
  const count = await scope.files.containers.countFiles(id);
  budget(count * FILE_ROW_BYTES);
  const paths = await scope.files.containers.listFiles(id);
  const { data: files } = await scope.files.list({ containerId: id, order: "asc", limit: count }, budget);
  // The files of a request have their notes in its history.
  const putPaths = paths.filter(({ source, input_identity }) => source === "user" && input_identity === null);
  const putIds = new Set(putPaths.map(({ file_id }) => file_id));
  const put = files.filter((file) => putIds.has(file.id));
  const notes = put.slice(0, MAX_NOTES).map(({ name, size_bytes }) => describeAttachment(name, size_bytes));
  return put.length > MAX_NOTES ? [...notes, `[And ${put.length - MAX_NOTES} more files in /mnt/data]`] : notes;
}
