/** What the simulated model writes. */
import { lineTokenizer } from "../support/models/line-tokenizer.ts";
import { summaryMark } from "./context.ts";

export const STOP_SEQUENCE = "HALT";
const FIRST_BYTE_ID = 100_000;
const WORDS = ["The", " river", " runs", " past", " the", " mill", ".", "\n"];
const EURO = [0xe2, 0x82, 0xac].map((byte) => FIRST_BYTE_ID + byte);
const DEBRIS = [
  ...["start", "end", "message", "channel", "constrain", "return", "call"].map((name) => `<|${name}|>`),
  ...["assistant", "user", "final", "analysis", "commentary", " to=python", " to=functions.add", " to=nobody", "{"],
];

/** Besides a token for each line, it has one for each byte, so that a character can be split between tokens. */
export function newTokenizer({ clock, chance }) {
  const lines = lineTokenizer();
  const bytesOf = (id) => (id >= FIRST_BYTE_ID ? Buffer.of(id - FIRST_BYTE_ID) : lines.bytesOf(id));
  // The real one answers from another thread, and a client can leave in the meantime.
  const encode = (pieces) => clock.sleep(chance.pick([0, 1, 20])).then(() => lines.encode(pieces));
  return { ...lines, encode, bytesOf, close: async () => {} };
}

/** 50 characters. The fifth is the first to count as repeated, so 44 make the 2,000 of a loop. */
const REFRAIN = `${"And so I go over it once more".padEnd(49, ",")}\n`;
const REFRAINS_IN_LOOP = 44;

/** How many more tokens, and reasoning tokens, the runtime should let the client's next round have. */
function allowanceOf({ rounds, life, budget, context }, prompt) {
  const firstTokens = (rounds[0]?.prompt ?? prompt).length;
  const prompts = [...rounds.map((round) => round.prompt), prompt];
  // Each choice begins again from the first prompt. A summary takes nothing from the run's limits.
  const number = context
    ? rounds.filter(({ isSummary }) => !isSummary).length + 1
    : prompts.length - prompts.findLastIndex(({ length }) => length === firstTokens);
  if (number >= life.limits.rounds) return { tokens: Infinity, reasoning: Infinity };
  const keptForAnswer = Math.floor(context ? life.contextTokens / 8 : (life.contextTokens - firstTokens) / 4);
  const spent = rounds
    .flatMap(({ script }) => script.isReasoning?.slice(0, script.billedAtMost))
    .filter(Boolean).length;
  return { tokens: life.contextTokens - keptForAnswer - prompt.length, reasoning: (budget ?? Infinity) - spent };
}

/**
 * One round's output. `isReasoning` is parallel to `ids`, and `billedAtMost` is where the runtime must stop listening
 * though the engine goes on. Neither is known of output that `isDamaged`. A model with a `habit` keeps to it until its
 * answer is opened.
 */
export function compose({ chance, injects, count }, { idsOf }, client, damageRate, { prompt, isSummary }) {
  const script = { ids: [], isReasoning: [], billedAtMost: Infinity, isDamaged: false };
  const isOpened = prompt.slice(-2).join() === idsOf("final<|message|>").join();
  const left = allowanceOf(client, prompt);
  const stopHere = (what) => {
    if (script.billedAtMost < Infinity) return;
    script.billedAtMost = script.ids.length;
    count(what);
  };
  const write = (ids, isReasoning = false) => {
    script.ids.push(...ids);
    script.isReasoning.push(...ids.map(() => isReasoning));
  };
  const frame = (...parts) => write(parts.flatMap(idsOf));
  // Words mostly come in their order, so that drafts are often right, and sometimes wrong.
  const prose = (length = chance.between(1, chance.pick([3, 3, 8, 30]))) =>
    Array.from({ length }, (_, at) =>
      chance.happens(0.05) ? EURO : idsOf(chance.happens(0.85) ? WORDS[at % WORDS.length] : chance.pick(WORDS)),
    ).flat();
  const message = ([channel, recipient], body, terminator) => {
    const isAnalysis = channel === "analysis";
    const mayInterrupt = client.api !== "completions" && channel !== "final" && recipient !== " to=functions.add";
    const watch = (bodyTokens) => {
      const isLoop = body[0] === idsOf(REFRAIN)[0] && bodyTokens === REFRAINS_IN_LOOP;
      const isSpent = isAnalysis && script.isReasoning.filter(Boolean).length >= left.reasoning;
      if (mayInterrupt && (script.ids.length >= left.tokens || isSpent || isLoop)) stopHere("interrupted round");
    };
    if (!isOpened) frame("<|channel|>", channel, recipient ?? "", "<|message|>");
    watch(0);
    for (const [at, id] of body.entries()) {
      write([id], isAnalysis);
      watch(at + 1);
    }
    frame(terminator);
  };
  const overrun = (what) => {
    stopHere(what);
    write(prose());
    frame("<|return|>");
  };

  const habit = isOpened ? undefined : client.habit;
  for (let asides = isOpened || habit ? 0 : chance.between(0, 2); asides > 0; asides -= 1) {
    message([chance.pick(["analysis", "analysis", "commentary"])], prose(), "<|end|>");
    frame("<|start|>", "assistant");
  }
  const kinds = client.hasTools && !isOpened ? ["python", "python", "python", "add", "answer", "answer"] : ["answer"];
  const kind = habit ?? chance.pick(kinds);
  if (isSummary) {
    script.hasMark = !injects("empty summary", 0.05);
    const summary = script.hasMark ? [...idsOf(summaryMark(client.rounds.length + 1)), ...prose()] : [];
    message(["final"], summary, "<|return|>");
  } else if (kind === "python") {
    const runsOn = chance.happens(0.1);
    message(["analysis", " to=python"], prose(), runsOn ? "<|end|>" : "<|call|>");
    if (runsOn) overrun("call that runs on");
  } else if (kind === "add") message(["commentary", " to=functions.add"], ['{"a":', "1}"].flatMap(idsOf), "<|call|>");
  else if (kind === "same call") message(["analysis", " to=python"], idsOf("again()"), "<|call|>");
  else if (kind === "mistake") message(["commentary", " to=nobody"], idsOf("{}"), "<|call|>");
  else if (kind === "loop") message(["analysis"], idsOf(REFRAIN.repeat(300)), "<|return|>");
  else if (kind === "long thought") message(["analysis"], prose(300), "<|return|>");
  else if (client.stop !== undefined) {
    message(["final"], prose(), STOP_SEQUENCE);
    overrun("stop sequence");
  } else message(["final"], prose(), "<|return|>");

  // After damage, what is left of a budget would not be known.
  if (client.budget !== undefined) return script;
  if (!injects("damaged Harmony", damageRate)) return script;
  for (let blows = chance.between(1, 4); blows > 0; blows -= 1) {
    const debris = chance.happens(0.6) ? idsOf(chance.pick(DEBRIS)) : [];
    script.ids.splice(chance.between(0, script.ids.length), chance.between(0, 2), ...debris);
  }
  return { ids: [...script.ids, ...idsOf("<|return|>")], isDamaged: true };
}
