import { Attempts } from "../../engine/remote/replicas.ts";
import { RuntimeError } from "../../errors.ts";
import type { RoundCounts } from "../../usage/counts.ts";
import { ANSWER_NOW, type Conversation, type FollowUp, followUpText, type Turn } from "../conversation.ts";
import type { ScoredEvent } from "../logprobs.ts";
import { type OutputSpan, type RoundText, toSpans } from "../round-text.ts";
import { StopScanner } from "../stop-scanner.ts";
import type { ModelEvent, RejectedCall, RoundRequest, Stop } from "../transcript.ts";
import { addCacheLabel } from "./cache-label.ts";
import { type CallHistory, CallMemory } from "./call-memory.ts";
import { type ChatModel, type ChatPrompt, countLocally } from "./chat-model.ts";
import { hasOutput } from "./chunks.ts";
import { checkPromptWasRead } from "./dropped-prompt.ts";
import { findInputFault } from "./input-grammars.ts";
import { ChatMapping, restrictTools } from "./offer.ts";
import type { Rejection } from "./rejections.ts";
import { UpstreamReply } from "./reply.ts";
import { ReplyCount, unknownCounts } from "./reply-count.ts";

const STOPS: ReadonlyMap<string, Stop> = new Map([
  ["length", { by: "cut" }],
  ["model_length", { by: "cut" }],
  ["content_filter", { by: "filter" }],
]);

/** Providers refuse a limit above their own cap on output, so what a budget has left is sent only if it is this little. */
const MAX_BUDGET_LIMIT_TOKENS: number = 8192;
/** After a stop sequence, the reply is read on to the provider's counts, for this much and this long at most. */
const AFTER_STOP = { tokens: 4096, ms: 10_000 } as const;
/** A forced answer is the run's last round, so one that the provider refuses is asked for again as it was. */
const MAX_ANSWER_ATTEMPTS: number = 3;

const NO_CALL: Rejection = { reason: "A tool call is required, and you made none.", output: "" };

/** Some servers, such as llama.cpp, ignore tools if the model's template does not support them. */
const notForced = (): RuntimeError =>
  new RuntimeError({
    code: "engine_failed",
    param: "tool_choice",
    problem: "tool_choice was not enforced by the engine, which made no call.",
    remedy: "Use a server and a model that take tools.",
  });

const listReplies = (followUp: FollowUp): string[] => [
  ...(followUp.earlierReplies ?? []),
  followUpText(followUp) || (followUp.reply === undefined ? ANSWER_NOW : ""),
];

/** The rounds of one answer from a chat upstream. The upstream renders prompts, so each round sends all the turns. */
export class ChatTranscript {
  readonly conversation: Conversation;
  isOver: boolean = false;
  readonly #model: ChatModel;
  readonly #nowMs: () => number;
  readonly #calls: CallMemory;
  #prompt: ChatPrompt;
  #appendedTokens: number;
  #wasAskedToAnswer: boolean = false;
  #refusedAnswers: number = 0;
  #hasOmittedCall: boolean = false;
  #attempts: Attempts = new Attempts();
  /** The current round, from its first chunk on. */
  #round: { readonly reply: UpstreamReply; readonly count: ReplyCount } | undefined;
  #timesMs: { sent: number; first?: number; last?: number } = { sent: 0 };

  constructor(model: ChatModel, prompt: ChatPrompt, nowMs: () => number, appendedTokens: number = 0) {
    this.conversation = restrictTools(prompt.conversation, prompt.conversation.allowed);
    this.#model = model;
    this.#calls = new CallMemory(model.callStore);
    this.#prompt = prompt;
    this.#nowMs = nowMs;
    this.#appendedTokens = appendedTokens;
  }

  /** A model that only reasoned is asked once more. One that wrote nothing is not: that would only cost again. */
  get opensAnswer(): boolean {
    return this.#wasAskedToAnswer || this.#prompt.isRaw || !this.#round?.reply.reasoning;
  }

  get roomTokens(): number {
    return this.#model.engine.contextTokens - this.#prompt.tokens - (this.#round?.count.ownOutputTokens ?? 0);
  }

  get counts(): RoundCounts | undefined {
    return this.#round?.count.counts;
  }

  /** The upstream may have had the request, and may charge for it. */
  get countsIfLost(): RoundCounts {
    return unknownCounts(this.#prompt.tokens, this.#appendedTokens);
  }

  get isUnstreamed(): boolean {
    return !this.#model.engine.isStreamed;
  }

  get rejectedCalls(): RejectedCall[] {
    return this.#round?.reply.rejectedCalls ?? [];
  }

  get outputTokens(): number {
    return this.counts?.outputTokens ?? 0;
  }

  get reasoningTokens(): number {
    return this.#round?.count.reasoningTokens ?? 0;
  }

  get timing(): { prefillMs: number; decodeMs: number } {
    const { sent, first = sent, last = first } = this.#timesMs;
    return { prefillMs: first - sent, decodeMs: last - first };
  }

  declaredName(recipient: string): string {
    return new ChatMapping(this.#prompt.conversation).declaredName(recipient);
  }

  async *generate(order: RoundRequest, signal: AbortSignal): AsyncGenerator<ModelEvent, Stop> {
    const { maxTokens: granted, isBudgetCapped, budget, shouldInterrupt, ...decoding } = order;
    const { conversation, tokens: inputTokens, isRaw } = this.#prompt;
    const offer = new ChatMapping(addCacheLabel(conversation, this.#model.cacheLabel));
    const { responseFormat, forced } = conversation;
    const mustCall = forced !== undefined;
    const reply = new UpstreamReply(offer, { showsReasoning: !isRaw, mustCall });
    const count = new ReplyCount(this.#model.tokenizer, reply, { inputTokens, toolOutputTokens: this.#appendedTokens });
    // Stop sequences are matched here: a server would search the reasoning too, and not say which one matched.
    const stops = decoding.stopSequences?.length ? new StopScanner(decoding.stopSequences) : undefined;
    const scan = (events: ScoredEvent[]): ScoredEvent[] => (stops ? events.flatMap((it) => stops.scan(it)) : events);
    // Servers refuse a limit above what their own count leaves of the context.
    const isUseful = !isBudgetCapped || this.isUnstreamed || granted <= MAX_BUDGET_LIMIT_TOKENS;
    const maxTokens = isUseful && granted < this.roomTokens ? granted : undefined;
    const history = { turns: conversation.turns, clientTurns: this.conversation.turns.length };
    const remembered = await this.#calls.recall(history);
    const round = { ...decoding, sent: offer.sent, remembered, responseFormat, mustCall, maxTokens };

    let stop: Stop | undefined;
    let isComplete = false;
    let afterStop: { readonly usedTokens: number; readonly timer: NodeJS.Timeout } | undefined;
    const giveUp = new AbortController();
    const hangUp = stops ? AbortSignal.any([signal, giveUp.signal]) : signal;
    this.#timesMs = { sent: this.#nowMs() };
    try {
      for await (const chunk of this.#model.engine.complete(round, this.#attempts, hangUp)) {
        const [events, atMs, isFirst] = [scan(reply.push(chunk)), this.#nowMs(), this.#round === undefined];
        this.#round ??= { reply, count };
        count.note(chunk, atMs);
        if (chunk.afterLoss === "retry") return { by: "lostAttempt" };
        if (chunk.afterLoss === "fail") continue;
        if (hasOutput(chunk)) this.#timesMs = { first: atMs, ...this.#timesMs, last: atMs };
        if (chunk.finish !== undefined) stop ??= STOPS.get(chunk.finish) ?? { by: "model" };
        if (isFirst) yield { type: "promptAdmitted", inputTokens, cachedTokens: null };
        this.isOver = stops?.match !== undefined;
        for (const event of events) yield event;
        // Once the upstream has finished, only its usage is still to come.
        if (stop !== undefined) continue;
        const usedTokens = count.tokensSoFar;
        if (this.isOver) afterStop ??= { usedTokens, timer: setTimeout(() => giveUp.abort(), AFTER_STOP.ms) };
        if (afterStop && usedTokens - afterStop.usedTokens > AFTER_STOP.tokens) break;
        const channel = reply.openChannel;
        const mayInterrupt = !this.isOver && !isRaw && channel !== undefined && channel !== "final";
        if (mayInterrupt && shouldInterrupt(channel)) stop = { by: "interruption" };
        else if (maxTokens === undefined && this.roomTokens <= 0) stop = { by: "cut" };
        // At a limit that it was sent, the upstream stops by itself, and gives its counts.
        else if (usedTokens >= budget.reservedTokens && usedTokens < (maxTokens ?? Infinity))
          stop = (await budget.reserveMore(usedTokens)) ? undefined : { by: "budget" };
        if (stop !== undefined) break;
      }
      await checkPromptWasRead(this.#model, this.#prompt, count.counts);
      if (stop?.by === "model") await this.#checkOutput(reply, history);
      isComplete = stop?.by === "model";
    } catch (error) {
      // The answer was whole at its stop sequence.
      if (stops?.match === undefined || (error as RuntimeError).code === "context_length_exceeded") throw error;
    } finally {
      clearTimeout(afterStop?.timer);
      this.isOver = true;
      await count.settle();
      yield* scan(reply.end(isComplete));
    }
    if (this.#wasAskedToAnswer && reply.rejection !== undefined && reply.content === "") {
      this.#refusedAnswers += 1;
      if (this.#refusedAnswers < MAX_ANSWER_ATTEMPTS) return { by: "lostAttempt" };
    }
    if (stops?.match !== undefined) return { by: "sequence", sequence: stops.match };
    // A provider that was sent no limit has stopped at its own.
    if (stop?.by === "cut" && isBudgetCapped && maxTokens !== undefined) return { by: "budget" };
    return stop ?? { by: "cut" };
  }

  retry(): void {
    this.#round = undefined;
    this.isOver = false;
  }

  listNewTurns(followUp: FollowUp): Turn[] {
    const replies = listReplies(followUp);
    const earlier = this.#prompt.conversation.turns.slice(this.conversation.turns.length);
    const reply = this.#round?.reply;
    if (reply?.hasCall && followUp.reply !== undefined) return [...earlier, ...reply.listTurns(replies)];
    return [...earlier, ...(reply?.listTurns([]) ?? []), { kind: "user", text: replies.join("\n\n") }];
  }

  async readText(): Promise<RoundText> {
    const { tokenizer, format } = this.#model;
    const output: OutputSpan[] = [];
    for (const turn of this.#round?.reply.listTurns([""]) ?? []) {
      if (turn.kind === "result") continue;
      const part = turn.kind === "assistant" ? turn.channel : "commentary";
      output.push({ part, text: turn.text, tokens: (await tokenizer.encode([turn.text])).length });
    }
    const prompt = toSpans(tokenizer, await tokenizer.encode(format.begin(this.#prompt.conversation).pieces));
    return { isAppended: false, isExact: false, prompt, cachedCharacters: 0, output };
  }

  async append(followUp: FollowUp): Promise<void> {
    const { next } = followUp;
    const before = this.#prompt.conversation;
    const turns = [...this.conversation.turns, ...this.listNewTurns(followUp)];
    // An upstream's answer cannot be prefilled, so an answer is forced by offering no tools.
    const allowed = next === "answer" ? [] : before.allowed;
    const conversation = { ...before, turns, allowed, forced: next === "call" ? before.forced : undefined };
    this.retry();
    this.#attempts = new Attempts();
    this.#wasAskedToAnswer = next === "answer";
    this.#prompt = { ...this.#prompt, conversation, tokens: await countLocally(this.#model, conversation) };
    this.#appendedTokens = (await this.#model.tokenizer.encode(listReplies(followUp))).length;
  }

  /** Finds the mistakes that a token engine's grammar would have prevented, and remembers the calls. */
  async #checkOutput(reply: UpstreamReply, history: CallHistory): Promise<void> {
    if (this.#prompt.conversation.forced !== undefined && !reply.hasCall && reply.rejection === undefined) {
      if (this.#hasOmittedCall) throw notForced();
      this.#hasOmittedCall = true;
      reply.reject(NO_CALL);
    }
    await reply.checkCalls((callee, input) => findInputFault(this.#model, callee, input));
    const turns = [...history.turns, ...reply.listTurns([""])];
    await this.#calls.remember({ ...history, turns }, reply.originalCalls);
  }
}
