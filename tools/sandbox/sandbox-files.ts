import { randomUUID } from "node:crypto";
import type { Call } from "../tool.ts";
import type { Transfer } from "./protocol.ts";

const NO_BYTES: Uint8Array = new Uint8Array();
const NAMES_IN_A_NOTE: number = 10;

function listNames(names: readonly string[]): string {
  const more = names.length - NAMES_IN_A_NOTE;
  return names.slice(0, NAMES_IN_A_NOTE).join(", ") + (more > 0 ? ` and ${more} more` : "");
}

/** Which files one sandbox has been given. None is sent twice, so that later calls see what the code did to them. */
export class SandboxFiles {
  readonly #id: string = randomUUID();
  readonly #identityByName: Map<string, string> = new Map();
  #isNew: boolean = true;
  #changeCount: number = 0;

  /** A new identity for files that this sandbox has written, and so never needs to be sent. */
  nameChange(): string {
    return `${this.#id}:${++this.#changeCount}`;
  }

  /** Sends what the sandbox lacks, one file at a time. Returns warnings for the model. */
  async update(
    { files = [], container }: Pick<Call, "files" | "container">,
    diskMb: number,
    send: (transfer: Transfer) => void,
  ): Promise<string> {
    const missing: string[] = [];
    const tooLarge: string[] = [];
    if (this.#isNew && container?.archive !== undefined) {
      const bytes = await container.archive.read();
      if (bytes === undefined) missing.push("all that earlier calls did not hand to the user");
      else send({ type: "archive", name: "", bytes });
    }
    this.#isNew = false;
    for (const { name, identity } of container?.deleted ?? []) {
      if (this.#lacks(name, identity)) send({ type: "remove", name, bytes: NO_BYTES });
      this.#identityByName.set(name, identity);
    }
    // Sending more than the disk holds would kill the guest after every restart.
    let spareBytes = diskMb * 2 ** 20;
    for (const { name, identity, read } of files) {
      if (!this.#lacks(name, identity)) continue;
      const bytes = await read();
      this.#identityByName.set(name, identity);
      if (bytes === undefined) {
        missing.push(name);
        // The archive may have an older version, which would pass for this one.
        if (container?.archive !== undefined) send({ type: "remove", name, bytes: NO_BYTES });
      } else if (bytes.length > spareBytes) tooLarge.push(name);
      else {
        spareBytes -= bytes.length;
        send({ type: "file", name, bytes });
      }
    }
    const warnings = [
      missing.length > 0 && `[WARN] Not stored any more, and so not put in /mnt/data: ${listNames(missing)}.`,
      tooLarge.length > 0 && `[WARN] /mnt/data holds ${diskMb} MB, too little for the user's ${listNames(tooLarge)}.`,
    ];
    return warnings.filter(Boolean).join("\n");
  }

  #lacks(name: string, identity: string): boolean {
    return this.#identityByName.get(name) !== identity && !identity.startsWith(this.#id);
  }
}
