/**
 * What a provider wants back with a call, such as a thought signature. Clients send back only a call's name and
 * arguments, so the rest is kept here, and found again by those.
 */
import { hash, randomUUID } from "node:crypto";
import { LRUCache } from "lru-cache";
import { parseJson } from "../../parse-json.ts";
import type { Turn } from "../conversation.ts";

const MAX_CHARACTERS: number = 32 * 2 ** 20;
const KEPT_MS: number = 24 * 60 * 60 * 1000;

type Fields = Readonly<Record<string, unknown>>;

/** A call as the provider made it. */
export interface OriginalCall {
  readonly id: string | null | undefined;
  /** Among the calls of its message. */
  readonly position: number;
  readonly callFields: Fields;
  readonly messageFields: Fields;
}

export interface RememberedCall extends OriginalCall {
  /** Calls with the same value were made at once, and go back in one message. */
  readonly message: string;
}

export interface CallHistory {
  /** The API key's name. No key may get another's fields. */
  readonly owner: string | null | undefined;
  readonly turns: readonly Turn[];
  /** User turns after this many are the runtime's notes, which a client does not send back. */
  readonly clientTurns: number;
}

/** For each call: a digest of the question that led to it, its content, and how often that has come since. */
function identifyCalls({ owner, turns, clientTurns }: CallHistory): string[] {
  const identities: string[] = [];
  let question = "";
  const repeats = new Map<string, number>();
  for (const [index, turn] of turns.entries()) {
    if (turn.kind === "user" && index < clientTurns) {
      question = hash("sha256", turn.text);
      repeats.clear();
    }
    if (turn.kind !== "call") continue;
    // Clients parse the arguments, and write them again with other spacing.
    const content = hash(
      "sha256",
      JSON.stringify([owner, question, turn.callee.name, parseJson(turn.text) ?? turn.text]),
    );
    repeats.set(content, (repeats.get(content) ?? 0) + 1);
    identities.push(`${content} ${repeats.get(content)}`);
  }
  return identities;
}

export class CallMemory {
  readonly #calls: LRUCache<string, RememberedCall> = new LRUCache({
    maxSize: MAX_CHARACTERS,
    sizeCalculation: (call, identity) => JSON.stringify(call).length + identity.length,
    ttl: KEPT_MS,
  });

  /** `calls` are the last ones of `history`. */
  remember(history: CallHistory, calls: readonly OriginalCall[]): void {
    const isPlain = calls.length <= 1 && !calls.some(hasFields);
    if (calls.length === 0 || (isPlain && this.#calls.size === 0)) return;
    const message = randomUUID();
    for (const [index, identity] of identifyCalls(history).slice(-calls.length).entries()) {
      if (isPlain) this.#calls.delete(identity);
      else this.#calls.set(identity, { ...(calls[index] as OriginalCall), message });
    }
  }

  /** In the order of the history's calls. */
  recall(history: CallHistory): (RememberedCall | undefined)[] {
    return this.#calls.size === 0 ? [] : identifyCalls(history).map((identity) => this.#calls.get(identity));
  }
}

export const hasFields = ({ callFields, messageFields }: OriginalCall): boolean =>
  Object.keys({ ...callFields, ...messageFields }).length > 0;
