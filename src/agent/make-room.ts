/** Truncation and compaction between two rounds, and compaction before the first. */
import { RuntimeError } from "../errors.ts";
import { NO_HISTORY } from "../model/context/steps.ts";
import { Summariser, splitUnanswered, toCompactedTurns } from "../model/context/summary.ts";
import type { Conversation, FollowUp } from "../model/conversation.ts";
import type { PromptSource } from "../model/prompt.ts";
import { type FirstPrompt, renderFirstPrompts } from "../model/round-source.ts";
import type { Stop } from "../model/transcript.ts";
import { Choice } from "./choice.ts";
import type { ContextWindow } from "./context-window.ts";
import type { RunEvent } from "./events.ts";
import { truncateOutput } from "./output-budget.ts";
import type { RunRequest, RunSetup } from "./request.ts";
import type { RunRounds } from "./run-rounds.ts";
import { type Compacting, type Finished, type Generating, stopAtLimit } from "./transitions.ts";

/** A run that only compacts sends no prompt with the whole history, so only its instructions and tools must fit. */
export function findFirstSource({ source, compaction }: RunRequest): PromptSource {
  const onlyCompacts = compaction?.atTokens === 0 && compaction.pauses;
  if (source.kind !== "conversation" || !onlyCompacts) return source;
  return { ...source, conversation: { ...source.conversation, turns: NO_HISTORY } };
}

/** Prepares the next round's prompt. Returns a state if the history has to be compacted first. */
export async function advance(setup: RunSetup, choice: Choice, followUp: FollowUp): Promise<Compacting | undefined> {
  const { window, transcript } = choice;
  const isFull = window !== undefined && choice.canMakeRoom && (await window.isFull(transcript, followUp));
  // A forced answer or call is opened at the end of the prompt that there is, so a result has to fit that.
  if (!isFull || followUp.next !== "anything") {
    await choice.advance(isFull ? await clipReply(setup, choice, followUp) : followUp);
    return undefined;
  }
  window.history = [...window.history, ...transcript.listNewTurns(followUp)];
  choice.endRound();
  if (window.compaction !== undefined) return { phase: "compacting" };
  choice.restart(await window.renderTruncated(true), "truncated");
  return undefined;
}

async function clipReply({ model }: RunSetup, choice: Choice, followUp: FollowUp): Promise<FollowUp> {
  const { reply } = followUp;
  if (reply === undefined) return followUp;
  const text = await truncateOutput(model.tokenizer, reply.text, Math.max(choice.spareTokens, 0));
  return { ...followUp, reply: { ...reply, text } };
}

const CUT_NOTE: string = "[The summary was cut off here, at its limit.]";

const emptySummary = (): RuntimeError =>
  new RuntimeError({ code: "compaction_failed", problem: "The model wrote no summary.", remedy: "Try again." });

/** The model summarises the history, in one round for each part of it, and the run goes on from the summary. */
export async function* compact(
  setup: RunSetup,
  rounds: RunRounds,
  choice: Choice,
): AsyncGenerator<RunEvent, Generating | Finished> {
  const window = choice.window as ContextWindow;
  const { instructions, pauses } = window.compaction ?? {};
  const { hasGenerated } = rounds;
  // After a pause the client keeps only what the compaction gives it, so that must stand for every turn.
  const { past, unanswered } = pauses ? { past: window.history, unanswered: [] } : splitUnanswered(window.history);
  const summariser = new Summariser(setup.model, window.withTurns(past, hasGenerated), instructions);
  do {
    const { stop, summary } = yield* summarisePart(setup, rounds, await summariser.takePart(), summariser);
    if (stop.by === "budget" || stop.by === "filter") return stopAtLimit(stop.by);
    summariser.summary = stop.by === "cut" && summary !== "" ? `${summary}\n${CUT_NOTE}` : summary;
  } while (summariser.summary !== "" && !summariser.isDone);

  const { summary } = summariser;
  if (summary === "") {
    if (pauses) throw emptySummary();
    window.compaction = undefined;
    choice.restart(await window.renderTruncated(hasGenerated), "truncated");
    return { phase: "generating" };
  }
  const turns = [...toCompactedTurns(past, summary, setup.model.engine.contextTokens), ...unanswered];
  window.history = turns;
  yield { type: "compacted", summary, turns };
  if (pauses) return { phase: "finished", end: { reason: "compacted" } };
  choice.restart(await window.renderCompacted(hasGenerated), "compacted");
  return { phase: "generating" };
}

async function* summarisePart(
  setup: RunSetup,
  rounds: RunRounds,
  conversation: Conversation,
  { maxOutputTokens }: Summariser,
): AsyncGenerator<RunEvent, { stop: Stop; summary: string }> {
  // The request's stop sequences, biases and penalties are meant for its answer.
  const { temperature, topP, topK, seed } = setup.request.sampling;
  const source = { kind: "conversation", conversation } as const;
  const request: RunRequest = { source, maxOutputTokens, sampling: { temperature, topP, topK, seed } };
  const [prompt] = (await renderFirstPrompts(setup.model, source)) as [FirstPrompt];
  const writer = new Choice({ ...setup, request }, prompt, undefined);
  if (rounds.hasGenerated) writer.restart(prompt, "compacted");
  const order = { request, choice: writer, choiceIndex: undefined, isCompaction: true };
  for (;;) {
    const written = yield* rounds.run(order, (round) => round.summarise());
    // The engine's own limit on attempts ends this loop with an error.
    if (written.stop.by !== "lostAttempt") return written;
    writer.retry();
  }
}
