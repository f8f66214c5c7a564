/**
 * What a provider wants back with a call, such as a thought signature. Clients send back only a call's name and
 * arguments, so the rest is stored, and found again by those.
 */
import { hash, randomUUID } from "node:crypto";
import { parseJson } from "../../parse-json.ts";
import type { Turn } from "../conversation.ts";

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

/** Keeps one key's calls for its later requests, to any server. */
export interface CallStore {
  read(identities: readonly string[]): Promise<(RememberedCall | undefined)[]>;
  put(identity: string, call: RememberedCall): Promise<void>;
}

export interface CallHistory {
  readonly turns: readonly Turn[];
  /** User turns after this many are the runtime's notes, which a client does not send back. */
  readonly clientTurns: number;
}

/** For each call: a digest of the question that led to it, its content, and how often that has come since. */
function identifyCalls({ turns, clientTurns }: CallHistory): string[] {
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
    const content = hash("sha256", JSON.stringify([question, turn.callee.name, parseJson(turn.text) ?? turn.text]));
    repeats.set(content, (repeats.get(content) ?? 0) + 1);
    identities.push(`${content} ${repeats.get(content)}`);
  }
  return identities;
}

/** The calls of one run. What its store fails to keep still lasts until the run ends. */
export class CallMemory {
  readonly #store: CallStore | undefined;
  /** Holds undefined for a call that the store was asked for, and does not have. */
  readonly #calls: Map<string, RememberedCall | undefined> = new Map();

  constructor(store: CallStore | undefined) {
    this.#store = store;
  }

  /** `calls` are the last ones of `history`. */
  async remember(history: CallHistory, calls: readonly OriginalCall[]): Promise<void> {
    if (calls.length === 0) return;
    const identities = identifyCalls(history).slice(-calls.length);
    const isPlain = calls.length === 1 && !calls.some(hasFields);
    // A plain call is stored only to replace an earlier one that looks the same.
    if (isPlain && (await this.#find(identities))[0] === undefined) return;
    const message = randomUUID();
    for (const [index, identity] of identities.entries()) {
      const call = { ...(calls[index] as OriginalCall), message };
      this.#calls.set(identity, call);
      await this.#store?.put(identity, call);
    }
  }

  /** In the order of the history's calls. */
  recall(history: CallHistory): Promise<(RememberedCall | undefined)[]> {
    return this.#find(identifyCalls(history));
  }

  async #find(identities: readonly string[]): Promise<(RememberedCall | undefined)[]> {
    const unknown = identities.filter((identity) => !this.#calls.has(identity));
    const stored = await this.#store?.read(unknown);
    for (const [index, identity] of unknown.entries())
      this.#calls.set(identity, stored?.[index] ?? this.#calls.get(identity));
    return identities.map((identity) => this.#calls.get(identity));
  }
}

export const hasFields = ({ callFields, messageFields }: OriginalCall): boolean =>
  Object.keys({ ...callFields, ...messageFields }).length > 0;
