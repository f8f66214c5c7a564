/** Files that python made. They are stored before the client hears of them. */
import type { Encode } from "../../agent/agent.ts";
import type { RunEvent } from "../../agent/events.ts";
import { messageOf } from "../../errors.ts";
import type { Backend } from "../backend.ts";
import { newId } from "../ids.ts";

/** Time enough to fetch the files of a run that is itself not stored. */
const UNSTORED_MS: number = 3_600_000;

export interface MadeFile {
  file_id: string;
  filename: string;
  bytes: number;
}

export type FiledEvent = RunEvent & { readonly made?: readonly MadeFile[] };

export type EncodeFiled<Frame> = (event: FiledEvent) => ReturnType<Encode<Frame>>;

export interface Filing {
  readonly containerId?: string;
  readonly isStored?: boolean;
}

export function storingFiles<Frame>(
  backend: Backend,
  { containerId, isStored }: Filing,
  encode: EncodeFiled<Frame>,
): Encode<Frame> {
  const lifetimeMs = isStored ? backend.retentionMs : UNSTORED_MS;
  return (event) => {
    if (event.type !== "toolResult" || !event.result.files?.length) return encode(event);
    const storing = event.result.files.map(async ({ name, bytes }): Promise<MadeFile> => {
      const facts = { id: newId("file"), name, purpose: "assistants_output", container_id: containerId ?? null };
      return { file_id: (await backend.files.add(facts, bytes, lifetimeMs)).id, filename: name, bytes: bytes.length };
    });
    return Promise.all(storing).then(
      (made) => encode({ ...event, made }),
      (error: unknown) => {
        const problem = `The files of this call could not be stored. ${messageOf(error)}`;
        backend.log.error(problem);
        return encode({ ...event, result: { ...event.result, output: `${event.result.output}\n[${problem}]` } });
      },
    );
  };
}
