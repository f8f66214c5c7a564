/** The side of the benchmark that runs in each contestant's process. It is the same for both engines. */
import { setTimeout } from "node:timers/promises";
import { answerParent } from "../streaming/child.ts";

/**
 * Plays conversations on an engine, all at once. A round's prompt is everything before it, its tool answers at once,
 * and its output is dictated. The clock runs only inside `advance`, so a long load can be taken in turns with another's.
 */
class Play {
  #engine;
  #shared;
  #streams;
  #hints;
  #seconds = 0;
  #tokens = 0;
  #hasBegun = false;
  /** The first and the last moment at which every stream was decoding. */
  #window = [];

  constructor(engine, { shared = [], conversations, hints }) {
    this.#engine = engine;
    this.#shared = shared;
    this.#hints = hints;
    this.#streams = conversations.map((rounds, index) => ({ index, rounds, past: shared, tokens: 0, picks: [] }));
    this.drafts = { proposed: 0, accepted: 0 };
  }

  /** Runs until this many tokens have been generated in all. */
  advance(tokens) {
    const origin = performance.now() / 1000 - this.#seconds;
    if (!this.#hasBegun) {
      this.#hasBegun = true;
      if (this.#shared.length > 0) this.#engine.share?.(this.#shared);
      for (const stream of this.#streams) this.#nextRound(stream);
    }
    while (this.#tokens < tokens) {
      const wasFull = this.#streams.every((stream) => !stream.isOver);
      this.#engine.step();
      this.#seconds = performance.now() / 1000 - origin;
      if (wasFull && this.#streams.every((stream) => stream.tokens > 0))
        this.#window[Math.min(this.#window.length, 1)] = { seconds: this.#seconds, tokens: this.#tokens };
    }
  }

  get result() {
    const [first, last = first] = this.#window;
    return {
      seconds: this.#seconds,
      decodeRate: (last.tokens - first.tokens) / (last.seconds - first.seconds),
      drafts: this.drafts,
      picks: this.#streams.flatMap((stream) => stream.picks),
    };
  }

  #nextRound(stream) {
    const round = stream.rounds.shift();
    stream.isOver = round === undefined;
    if (stream.isOver) return;
    const prompt = [...stream.past, ...round.input];
    stream.past = [...prompt, ...round.output];
    let given = 0;
    this.#engine.submit({
      stream: stream.index,
      prompt,
      hints: this.#hints,
      outputTokens: round.output.length,
      isLast: stream.rounds.length === 0,
      /** Takes the token that the model chose, and gives the one to go on with. */
      dictate: (pick) => {
        stream.picks.push(pick);
        stream.tokens += 1;
        this.#tokens += 1;
        return round.output[given++];
      },
      onDone: (output, { proposed, accepted }) => {
        if (given !== output.length || output.join() !== round.output.join()) throw new Error("It left the script.");
        this.drafts.proposed += proposed;
        this.drafts.accepted += accepted;
        this.#nextRound(stream);
      },
    });
  }
}

/** Both engines' threads spin for a while after a step, which would cost the side whose turn is next. */
async function untilIdle() {
  for (let polls = 0; polls < 250; polls += 1) {
    const before = process.cpuUsage();
    await setTimeout(20);
    const { user, system } = process.cpuUsage(before);
    if (user + system < 3000) return;
  }
  throw new Error("The engine's threads are still busy five seconds after its last step.");
}

/** `open(settings)` gives an engine: `submit(job)`, `step()`, its `facts`, and perhaps `share(prefix)`. */
export function serveEngine(open) {
  let engine = null;
  let play = null;
  answerParent(undefined, {
    async open(settings) {
      engine = await open(settings);
      return engine.facts;
    },
    begin(load) {
      play = new Play(engine, load);
    },
    advance(tokens) {
      play.advance(tokens);
      return untilIdle();
    },
    result: () => play.result,
  });
}
