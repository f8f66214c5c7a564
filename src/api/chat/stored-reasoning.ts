/**
 * Many clients send a call back without the reasoning and the server's calls that led to it, which degrades the model's
 * next calls. Those are stored under the call's id, and put back.
 */
import type { RunEvent } from "../../agent/events.ts";
import { errorMessage } from "../../errors.ts";
import type { ChoiceChunk } from "../run/choice-stream.ts";
import { historyBudget } from "../run/history-budget.ts";
import type { KeyScope } from "../run/scope.ts";
import { TURN_LIFETIME_MS } from "../run/sealed-notes.ts";
import type { ChoiceDelta } from "./encoder.ts";
import { readAnswerReasoning } from "./history.ts";
import type { ChatAnswer, ChatMessage } from "./request-messages.ts";

const OWN_CALL_ID: RegExp = /^call_[\da-f]{32}$/;

type StoredReasoning = Pick<ChatAnswer, "reasoning" | "builtin_calls">;
type Chunk = ChoiceChunk<ChoiceDelta>;

const toListName = (callId: string): string => `reasoning/${callId}`;

/** Stores what led to a choice's first call, before the client is told that the choice has ended. */
export class ReasoningRecorder {
  readonly #scope: KeyScope;
  #thoughts: string[] = [];
  #isThinking: boolean = false;
  #builtinCalls: StoredReasoning["builtin_calls"];
  #callId: string | undefined;

  constructor(scope: KeyScope) {
    this.#scope = scope;
  }

  record(event: RunEvent, chunks: Chunk[]): Chunk[] | Promise<Chunk[]> {
    for (const { delta } of chunks.flatMap((chunk) => ("choices" in chunk ? chunk.choices : []))) {
      this.#callId ??= delta.tool_calls?.[0].id;
      this.#builtinCalls = delta.builtin_calls ?? this.#builtinCalls;
    }
    // The chunks may hide the reasoning, so it is taken from the events.
    if (event.type === "messageStart") {
      this.#isThinking = event.channel === "analysis";
      if (this.#isThinking && this.#thoughts.length > 0) this.#thoughts.push("\n\n");
    }
    if (event.type === "messageEnd") this.#isThinking = false;
    if (event.type === "text" && this.#isThinking) this.#thoughts.push(event.delta);
    return event.type === "choiceEnd" ? this.#endChoice().then(() => chunks) : chunks;
  }

  /** The reply is sound without it, so a failure is only logged. */
  async #endChoice(): Promise<void> {
    const { lists, storage, services, log } = this.#scope;
    const callId = this.#callId;
    const stored: StoredReasoning = { reasoning: this.#thoughts.splice(0).join(""), builtin_calls: this.#builtinCalls };
    this.#callId = undefined;
    this.#builtinCalls = undefined;
    if (callId === undefined || !(stored.reasoning || stored.builtin_calls)) return;
    try {
      await storage.checkRoom();
      await lists.put(toListName(callId), [stored], { lifetimeMs: Math.min(TURN_LIFETIME_MS, services.retentionMs) });
    } catch (error) {
      log.warn({ reason: errorMessage(error) }, "the reasoning before a call was not stored");
    }
  }
}

/** Fills in what the messages of the unanswered turn lack. What the client did send is kept. */
export async function restoreReasoning(
  scope: KeyScope,
  messages: readonly ChatMessage[],
  hasServerTools: boolean,
): Promise<readonly ChatMessage[]> {
  const lastAnswer = messages.findLastIndex((message) => message.role === "assistant" && !message.tool_calls?.length);
  const names = new Map<ChatMessage, string>();
  for (const message of messages.slice(lastAnswer + 1)) {
    if (message.role !== "assistant") continue;
    const isWhole = readAnswerReasoning(message) !== undefined && (message.builtin_calls || !hasServerTools);
    const id = message.tool_calls?.[0]?.id ?? "";
    if (!isWhole && OWN_CALL_ID.test(id)) names.set(message, toListName(id));
  }
  const found = await scope.lists.readSingles<StoredReasoning>([...names.values()], historyBudget(scope, "messages"));
  // One id that is sent many times must not multiply what was counted once.
  const take = (name: string = ""): StoredReasoning | undefined => {
    const stored = found.get(name);
    found.delete(name);
    return stored;
  };
  return messages.map((message) => {
    const stored = take(names.get(message));
    if (stored === undefined || message.role !== "assistant") return message;
    const reasoning = readAnswerReasoning(message) ?? stored.reasoning;
    return { ...message, reasoning, builtin_calls: message.builtin_calls ?? stored.builtin_calls };
  });
}
