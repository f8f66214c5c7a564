/** Bugs that the simulation must catch. Each wraps one public method, in the simulated process alone. */
import { Choice } from "../../src/agent/choice.ts";
import { ContextWindow } from "../../src/agent/context-window.ts";
import { RunTools } from "../../src/agent/run-tools.ts";
import { MessageEncoder } from "../../src/api/messages/encoder.ts";
import { SocketSession } from "../../src/api/responses/socket-session.ts";
import { OnDemandEngine } from "../../src/engine/on-demand/on-demand-engine.ts";
import { OnnxEngine } from "../../src/engine/onnx/onnx-engine.ts";
import { KeptWindows } from "../../src/engine/onnx/packed/kept-windows.ts";
import { Job } from "../../src/engine/onnx/schedule/job.ts";
import { PoolShares } from "../../src/engine/onnx/schedule/pool.ts";
import { SlotTable } from "../../src/engine/onnx/schedule/slot-table.ts";
import { Ledger } from "../../src/store/ledger.ts";
import { BudgetHold } from "../../src/usage/budget-hold.ts";

/** `broken` gets the sound method, its arguments and its object. */
function wrap({ name, prototype }, method, broken) {
  const sound = prototype[method];
  if (sound === undefined) throw new Error(`${name} has no method ${method}. Update test/simulation/planted.ts.`);
  prototype[method] = function (...given) {
    return broken(sound.bind(this), given, this);
  };
}

export const BUGS = [
  {
    name: "a hang-up drops the tokens that were on their way from the engine",
    symptom: /were produced|the engine admitted/,
    plant: () =>
      wrap(OnnxEngine, "generate", async function* (generate, [generation, signal]) {
        for await (const event of generate(generation, signal)) if (!signal.aborted) yield event;
      }),
  },
  {
    name: "an entry that the disk refused is not tried again",
    symptom: /round (is )?open/,
    plant() {
      const tried = new WeakSet();
      wrap(Ledger, "append", async (append, [content]) => {
        if (tried.has(content)) return true;
        tried.add(content);
        return append(content);
      });
    },
  },
  {
    name: "a write that is tried again enters its round twice",
    symptom: /UNIQUE|the engine admitted/,
    plant: () =>
      wrap(Ledger, "append", async (append, [content], ledger) => {
        if (await append(content)) return true;
        const again = { ...content, round: content.round + 1 };
        await ledger.open({ content: again, isFirst: false, promptTokens: 0, most: { tokens: 0, picoUsd: 0n } });
        return append(again);
      }),
  },
  {
    name: "a rejected draft stays in the cache",
    symptom: /logits of another context/,
    plant: () =>
      wrap(Job, "slice", (slice, given, job) => {
        const sound = slice(...given);
        const wasRejected = job.isStreaming && job.drafts.accepted < job.drafts.proposed;
        return wasRejected ? { ...sound, pastTokens: sound.pastTokens + 1 } : sound;
      }),
  },
  {
    name: "a reply grows without taking its room from idle caches",
    symptom: /more than the pool|The pool failed/,
    plant: () =>
      Object.defineProperty(Job.prototype, "neededTokens", {
        get() {
          return this.submission.prompt.length;
        },
      }),
  },
  {
    name: "a prompt goes on from a window that is no longer cached",
    symptom: /window that is not in the cache/,
    plant: () => wrap(KeptWindows, "resumableTokens", (_, [_slot, tokens]) => tokens),
  },
  {
    name: "one key's runs keep every slot until they end",
    // A slot that is held between two rounds looks free to the check, which then blames the pool.
    symptom: /waits for (a slot|room in the pool)/,
    plant: () =>
      wrap(SlotTable, "findEntry", (findEntry, given) => {
        const entrant = findEntry(...given);
        return entrant?.displaces === undefined ? entrant : undefined;
      }),
  },
  {
    name: "the pool goes to the runs that came first, whatever their keys",
    symptom: /waits for room/,
    plant: () =>
      wrap(PoolShares, "findPaused", (findPaused, [claims]) => {
        const paused = findPaused(claims.map((claim) => ({ claim, neededTokens: claim.neededTokens })));
        return paused.map(({ claim }) => claim);
      }),
  },
  {
    name: "a displaced run goes on as if its new slot had its cache",
    symptom: /logits of another context|not in the cache|no longer cached/,
    plant: () =>
      wrap(SlotTable, "occupy", (occupy, [choice, waiting]) => {
        occupy(choice, waiting);
        if (waiting.displaced) choice.slot.tokens = waiting.displaced.slotRequest.sequence.slice(0, -1);
      }),
  },
  {
    name: "truncation drops the oldest turn, which is the task",
    symptom: /lost its task/,
    plant: () =>
      wrap(ContextWindow, "renderTruncated", (render, given, window) => {
        window.history = window.history.slice(1);
        return render(...given);
      }),
  },
  {
    name: "a compaction is paid for, and its summary is left out",
    symptom: /summary is missing/,
    plant: () =>
      wrap(ContextWindow, "renderCompacted", (render, given, window) => {
        window.history = window.history.filter(({ text }) => !text.includes("Summary"));
        return render(...given);
      }),
  },
  {
    name: "a prompt is rendered anew, and its entry does not say so",
    symptom: /is not marked|does not go on/,
    plant: () => wrap(Choice, "restart", (restart, [prompt]) => restart(prompt, undefined)),
  },
  {
    name: "a round is stopped for its budget while its key has some left",
    symptom: /were produced/,
    plant: () => wrap(BudgetHold, "grow", async (grow, given) => given[0] < 20 && grow(...given)),
  },
  {
    name: "a model is unloaded without waiting for its runs",
    symptom: /unloaded while it generates/,
    plant: () => wrap(OnDemandEngine, "giveWayTo", (_giveWayTo, _given, engine) => engine.close()),
  },
  {
    name: "a model is loaded before the one that gives way has closed",
    symptom: /do not fit together/,
    plant: () => wrap(OnnxEngine, "close", async (close) => void close()),
  },
  {
    name: "a WebSocket's hang-up does not reach its run",
    symptom: /after its client had left/,
    plant: () =>
      wrap(SocketSession, "takeTurn", (takeTurn, [scope, body]) => takeTurn(scope, body, new AbortController().signal)),
  },
  {
    name: "a WebSocket keeps its latest response after it has closed",
    symptom: /still holds memory/,
    plant: () => wrap(SocketSession, "close", () => undefined),
  },
  {
    name: "a run does not close the sandbox that it used",
    symptom: /sandbox|waits for ever/,
    plant: () => wrap(RunTools, "close", async () => {}),
  },
  {
    name: "Messages counts cached tokens as input too",
    symptom: /the reply and the ledger differ/,
    plant: () =>
      wrap(MessageEncoder, "encode", (encode, given) => {
        const frames = encode(...given);
        for (const { usage } of frames) if (usage) usage.input_tokens += usage.cache_read_input_tokens;
        return frames;
      }),
  },
  {
    name: "a round's progress is noted once and never again",
    symptom: /long before the end/,
    plant: () =>
      wrap(Ledger, "note", async (note, [content]) => {
        const isProgress = content.outcome === "interrupted" && content.output_tokens > 0;
        return isProgress || note(content);
      }),
  },
];
