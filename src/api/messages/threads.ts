/** Anthropic's threads: the server keeps a conversation, and a request sends only what is new. */
import type { JsonObject } from "../../../harmony/message.ts";
import type { RunEvent } from "../../agent/events.ts";
import { errorMessage, RuntimeError } from "../../errors.ts";
import type { StoredList } from "../../store/history/lists.ts";
import { validateBody } from "../run/decode/fields.ts";
import { parseCallInput } from "../run/decode/history.ts";
import { historyBudget } from "../run/history-budget.ts";
import type { KeyScope } from "../run/scope.ts";
import { BlockFolder } from "./fold.ts";
import { type InputMessage, type MessagesRequest, THREAD_FIELDS } from "./request.ts";
import type { Block, MessageEvent } from "./wire.ts";

/** A stored thread is a list of these, each in the API's own form. A later `system` or `tools` replaces an earlier. */
interface ThreadValue {
  readonly system?: unknown;
  readonly tools?: unknown;
  readonly message?: object;
}

export interface Thread {
  /** With the thread's `system` and `tools`, unless it has its own. */
  readonly request: MessagesRequest;
  readonly earlier: readonly InputMessage[];
  /** Undefined for a new thread. */
  readonly list: StoredList | undefined;
  readonly stored: readonly ThreadValue[];
  readonly added: readonly ThreadValue[];
}

const toListName = (messageId: string): string => `thread/${messageId}`;

/** Both of Anthropic's SDKs answer this code by sending the whole conversation again. */
const threadNotFound = (id: string): RuntimeError =>
  new RuntimeError({
    code: "thread_not_found",
    param: "thread.previous_message_id",
    problem: `No thread has the message ${JSON.stringify(id)}: it was not stored, or has expired.`,
    remedy: 'Send the whole conversation with thread: {"type": "create"}.',
  });

const findSettings = (values: readonly ThreadValue[]): ThreadValue => ({
  system: values.findLast(({ system }) => system)?.system,
  tools: values.findLast(({ tools }) => tools)?.tools,
});

/** `request` is `body`, validated. Undefined if it has no `thread`. */
export async function openThread(
  scope: KeyScope,
  request: MessagesRequest,
  body: unknown,
): Promise<Thread | undefined> {
  if (!request.thread) return undefined;
  const { system, tools, messages } = body as ThreadValue & { messages: JsonObject[] };
  const added = [...(system || tools ? [{ system, tools }] : []), ...messages.map((message) => ({ message }))];
  if (request.thread.type === "create") return { request, earlier: [], list: undefined, stored: [], added };

  const id = request.thread.previous_message_id;
  const list = await scope.lists.find(toListName(id));
  if (list === undefined) throw threadNotFound(id);
  const stored = await scope.lists.read<ThreadValue>(list, historyBudget(scope, "thread"));
  const kept = await validateBody(THREAD_FIELDS, {
    ...findSettings(stored),
    messages: stored.flatMap(({ message }) => message ?? []),
  });
  const whole = { ...request, system: request.system ?? kept.system, tools: request.tools ?? kept.tools };
  return { request: whole, earlier: kept.messages, list, stored, added };
}

/** Stores a request's messages and its reply, before the client is told that the reply has ended. */
export class ThreadRecorder {
  readonly #scope: KeyScope;
  readonly #id: string;
  readonly #thread: Thread;
  readonly #folder: BlockFolder = new BlockFolder();
  readonly #reply: Block[] = [];
  #thought: Extract<Block, { type: "thinking" }> | undefined;

  constructor(scope: KeyScope, id: string, thread: Thread) {
    this.#scope = scope;
    this.#id = id;
    this.#thread = thread;
  }

  record(event: RunEvent, frames: MessageEvent[]): MessageEvent[] | Promise<MessageEvent[]> {
    for (const frame of frames) {
      const { block, input = "" } = this.#folder.read(frame) ?? {};
      if (block === undefined || block.type === "thinking") continue;
      this.#reply.push("input" in block ? { ...block, input: parseCallInput(input) } : block);
    }
    // The reasoning is kept whether or not the client is shown it, so it is taken from the events.
    if (event.type === "messageStart" && event.channel === "analysis") {
      this.#thought = { type: "thinking", thinking: "", signature: "" };
      this.#reply.push(this.#thought);
    }
    if (event.type === "text" && this.#thought !== undefined) this.#thought.thinking += event.delta;
    if (event.type === "messageEnd") this.#thought = undefined;
    return frames.at(-1)?.type === "message_stop" ? this.#store().then(() => frames) : frames;
  }

  /** The reply is sound without it, and the next request is told to send everything, so a failure is only logged. */
  async #store(): Promise<void> {
    const { lists, storage, services, log } = this.#scope;
    const { values, after } = this.#listNewValues();
    try {
      await storage.checkRoom();
      await lists.put(toListName(this.#id), values, { lifetimeMs: services.retentionMs, after });
    } catch (error) {
      log.warn({ response: this.#id, reason: errorMessage(error) }, "a thread was not stored");
    }
  }

  /** A compaction starts a new list, so that a long thread costs no more to read than its context. */
  #listNewValues(): { values: ThreadValue[]; after?: StoredList } {
    const { list, stored, added } = this.#thread;
    const compactedAt = this.#reply.findLastIndex(({ type }) => type === "compaction");
    const reply = { message: { role: "assistant", content: this.#reply.slice(Math.max(compactedAt, 0)) } };
    if (compactedAt < 0) return { values: [...added, reply], after: list };
    const before = [...stored, ...added];
    const effortChange = before.findLast(({ message }) => message !== undefined && "output_config" in message);
    return { values: [findSettings(before), ...(effortChange ? [effortChange] : []), reply] };
  }
}
