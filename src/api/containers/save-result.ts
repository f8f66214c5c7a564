import { joinLines } from "../../../tools/sandbox/sandbox.ts";
import { describeCommand } from "../../../tools/shell/describe-command.ts";
import type { ContainerChanges, ToolFile, ToolResult } from "../../../tools/tool.ts";
import { errorMessage } from "../../errors.ts";
import type { ContainerFile } from "../../store/containers.ts";
import { ARCHIVE_PURPOSE } from "../../store/files.ts";
import type { OutputFile, ResultWithFiles } from "../files/output-files.ts";
import { newId } from "../run/ids.ts";
import type { KeyScope } from "../run/scope.ts";
import { ARCHIVE_PATH, UNLISTED_FILE_MS } from "./paths.ts";

/** The id of each path's file. A path that could not be stored has none. */
type StoredIds = Map<string, string>;

/** Stores a call's files, and lists them in its container. A failure is added to the result. */
export async function saveResult(
  scope: KeyScope,
  { changes, ...result }: ToolResult,
  containerId: string | undefined,
  lifetimeMs: number,
): Promise<ResultWithFiles> {
  const handed = result.files ?? [];
  const contents = changes?.archive ? [...handed, { name: ARCHIVE_PATH, bytes: changes.archive }] : handed;
  const ids: StoredIds = new Map();
  const failures: unknown[] = [];
  const noteFailure = (error: unknown): void => void failures.push(error);
  if (contents.length > 0) await storeContents(scope, contents, containerId, lifetimeMs, ids).catch(noteFailure);
  if (changes !== undefined && containerId !== undefined && contents.length + changes.removed.length > 0)
    await listChanges(scope, containerId, changes, contents, ids).catch(noteFailure);

  const made = handed.flatMap(({ name, bytes }): OutputFile[] => {
    const file_id = ids.get(name);
    return file_id === undefined ? [] : [{ file_id, filename: name, bytes: bytes.length }];
  });
  const saved = made.length > 0 ? { ...result, made } : result;
  if (failures.length === 0) return saved;
  const problem = `The files of this call could not be stored. ${errorMessage(failures[0])}`;
  scope.log.error(problem);
  return addWarning(saved, `[${problem}]`);
}

async function storeContents(
  { files, storage }: KeyScope,
  contents: readonly ToolFile[],
  containerId: string | undefined,
  lifetimeMs: number,
  ids: StoredIds,
): Promise<void> {
  // The call is paid for, so its files may pass the quota. Those of later calls may not.
  await storage.checkRoom(0);
  const storing = contents.map(async ({ name, bytes }) => {
    const [purpose, keptMs] =
      name === ARCHIVE_PATH ? [ARCHIVE_PURPOSE, UNLISTED_FILE_MS] : ["assistants_output", lifetimeMs];
    const facts = { id: newId("file"), name, purpose, container_id: containerId ?? null };
    ids.set(name, (await files.add(facts, bytes, keptMs)).id);
  });
  // All must have ended before `ids` is read.
  await Promise.allSettled(storing);
  await Promise.all(storing);
}

/** A path whose file was not stored is listed too, so that a restart reports it and does not put an older one back. */
async function listChanges(
  { files }: KeyScope,
  containerId: string,
  { identity, removed, archive }: ContainerChanges,
  contents: readonly ToolFile[],
  ids: StoredIds,
): Promise<void> {
  const before = archive === undefined ? [] : await files.containers.listFiles(containerId);
  const paths = contents.map(
    ({ name }): ContainerFile => ({
      name,
      file_id: ids.get(name) ?? null,
      version: identity,
      source: "assistant",
      is_removed: 0,
      input_identity: null,
    }),
  );
  await files.containers.changeFiles(containerId, paths, removed);
  const oldArchiveId = before.find(({ name }) => name === ARCHIVE_PATH)?.file_id;
  if (oldArchiveId) await files.delete({ id: oldArchiveId });
}

function addWarning(result: ResultWithFiles, warning: string): ResultWithFiles {
  if (result.command === undefined) return { ...result, output: joinLines(result.output, warning) };
  const command = { ...result.command, stderr: joinLines(result.command.stderr, warning) };
  return { ...result, command, output: describeCommand(command) };
}
