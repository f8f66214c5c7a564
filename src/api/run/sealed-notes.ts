import { hash } from "node:crypto";
import { errorMessage } from "../../errors.ts";
import { mapInSlices } from "../../store/history/values.ts";
import { historyBudget } from "./history-budget.ts";
import type { KeyScope } from "./scope.ts";
import { Seal } from "./seal.ts";

/** How long to keep what is needed only until a turn has its answer. */
export const TURN_LIFETIME_MS: number = 86_400_000;

/**
 * Stores, for one API key, what a client's history loses on its way back. A note's `subject` is the part of the history
 * that it belongs to. That is not stored, and both names and encrypts the note, so only that history can read it.
 */
export class SealedNotes<Note> {
  readonly #scope: KeyScope;
  readonly #kind: string;
  readonly #lifetimeMs: number;

  constructor(scope: KeyScope, kind: string, lifetimeMs: number) {
    this.#scope = scope;
    this.#kind = kind;
    this.#lifetimeMs = Math.min(lifetimeMs, scope.services.retentionMs);
  }

  /** In the order of `subjects`. One that is given many times is read once, since it is counted once. */
  async read(subjects: readonly string[]): Promise<(Note | undefined)[]> {
    const names = await mapInSlices(subjects, (subject) => this.#toName(subject));
    const found = await this.#scope.lists.readSingles<{ sealed: string }>(names, historyBudget(this.#scope));
    const notes: (Note | undefined)[] = [];
    for (const [index, name] of names.entries()) {
      const stored = found.get(name);
      found.delete(name);
      const text = stored && this.#toSeal(subjects[index] as string).decrypt(stored.sealed);
      notes.push(text === undefined ? undefined : JSON.parse(text));
    }
    return notes;
  }

  /** The reply is sound without the note, so a failure is only logged. */
  async put(subject: string, note: Note): Promise<void> {
    const { lists, storage, log } = this.#scope;
    const sealed = this.#toSeal(subject).encrypt(JSON.stringify(note));
    try {
      // A key at its quota still needs its notes to finish a tool loop, so the quota only shortens a longer life.
      const isShortened = this.#lifetimeMs > TURN_LIFETIME_MS && !(await storage.hasRoom());
      const lifetimeMs = isShortened ? TURN_LIFETIME_MS : this.#lifetimeMs;
      await lists.put(this.#toName(subject), [{ sealed }], { lifetimeMs });
    } catch (error) {
      log.warn({ kind: this.#kind, reason: errorMessage(error) }, "a note on a call was not stored");
    }
  }

  #toName(subject: string): string {
    return `${this.#kind}/${hash("sha256", `name ${subject}`)}`;
  }

  #toSeal(subject: string): Seal {
    return new Seal(hash("sha256", `key ${subject}`, "buffer"), this.#scope.key ?? "");
  }
}
