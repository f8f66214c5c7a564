/** A tool's output files. They are stored before the client is told of them. */
import type { Logger } from "pino";
import type { RunEvent } from "../../agent/events.ts";
import { errorMessage } from "../../errors.ts";
import type { Files } from "../../store/files.ts";
import { newId } from "../run/ids.ts";

export interface OutputFile {
  file_id: string;
  filename: string;
  bytes: number;
}

/** `made` lists the stored files of a `toolResult` event. */
export type EventWithFiles = RunEvent & { readonly made?: readonly OutputFile[] };

export async function storeOutputFiles(
  { files, log }: { readonly files: Files; readonly log: Logger },
  event: Extract<RunEvent, { type: "toolResult" }>,
  containerId: string | undefined,
  lifetimeMs: number,
): Promise<EventWithFiles> {
  if (!event.result.files?.length) return event;
  const storing = event.result.files.map(async ({ name, bytes }): Promise<OutputFile> => {
    const facts = { id: newId("file"), name, purpose: "assistants_output", container_id: containerId ?? null };
    return { file_id: (await files.add(facts, bytes, lifetimeMs)).id, filename: name, bytes: bytes.length };
  });
  try {
    return { ...event, made: await Promise.all(storing) };
  } catch (error) {
    const problem = `The files of this call could not be stored. ${errorMessage(error)}`;
    log.error(problem);
    return { ...event, result: { ...event.result, output: `${event.result.output}\n[${problem}]` } };
  }
}
