/** Starts a run, and passes each of its events outward: to the log, metrics and traces, to an encoder, and to a store. */
import { setMaxListeners } from "node:events";
import type { RunEnd, RunEvent, RunResult } from "../../agent/events.ts";
import { HarmonyContext } from "../../agent/harmony-context.ts";
import type { RunRequest } from "../../agent/request.ts";
import { type Problem, RuntimeError } from "../../errors.ts";
import { modelForCaller } from "../../model/for-caller.ts";
import type { RunUsage } from "../../usage/counts.ts";
import { buildReceipt } from "../../usage/receipts/receipt.ts";
import type { RunLabel } from "../../usage/round-entry.ts";
import { withRunStore } from "../containers/run-store.ts";
import { type EventWithFiles, listMadeFiles } from "../files/output-files.ts";
import { type AttributionFields, readAttribution } from "./attribution.ts";
import { withCallStore } from "./call-store.ts";
import { checkEngine } from "./choose-model.ts";
import { findFailure } from "./endings.ts";
import { countRefusal } from "./key-limits.ts";
import { RunStream } from "./run-stream.ts";
import type { KeyScope, ServedModel } from "./scope.ts";
import { toWireUsage } from "./usage.ts";

/** The request field that holds the prompt in each API. Errors about `input` are renamed to it. */
const PROMPT_PARAMS = { responses: "input", chat: "messages", completions: "prompt", messages: "messages" } as const;

export interface StartOptions<Frame> {
  /** The response id that the client sees. */
  readonly id: string;
  readonly api: keyof typeof PROMPT_PARAMS;
  readonly model: ServedModel;
  readonly request: RunRequest;
  readonly fields: AttributionFields;
  /** Any of these cancels the run. A cancelled run is still billed. */
  readonly signals: readonly (AbortSignal | undefined)[];
  readonly isStored?: boolean;
  /** Must have no side effects. */
  readonly encoder: { encode(event: EventWithFiles, run: { readonly usageSoFar: RunUsage }): Frame[] };
  /** Receives each event's frames before the client does, and can delay them until they are stored. */
  readonly recorder?: { record(event: RunEvent, frames: Frame[]): Frame[] | Promise<Frame[]> };
}

export interface StartedRun<Frame> {
  readonly frames: AsyncGenerator<Frame[]>;
  /** Why the run failed, once its frames have been read. */
  failure(): Problem | undefined;
  /** As in `runStart`. */
  readonly unenforced?: readonly string[];
}

/** Rejects if the request cannot be served. Any later failure is reported in the frames. */
export async function startRun<Frame>(scope: KeyScope, order: StartOptions<Frame>): Promise<StartedRun<Frame>> {
  try {
    return await admitRun(scope, order);
  } catch (error) {
    countRefusal(scope.services, scope.key, error);
    throw error;
  }
}

async function admitRun<Frame>(scope: KeyScope, order: StartOptions<Frame>): Promise<StartedRun<Frame>> {
  const { services, key } = scope;
  const { id, api, encoder, recorder } = order;
  checkEngine(order.model);
  const request = withRunStore(scope, order.request, order.isStored);
  const label = { id, api, key, ...readAttribution(scope, api, order.fields) };
  const controller = new AbortController();
  setMaxListeners(0, controller.signal); // The engine listens once for each round.
  const model = modelForCaller(withCallStore(scope, order.model), { key, signal: controller.signal });
  const context = new HarmonyContext({ services, model, request, label }, controller.signal);
  const trace = services.tracer?.trace({ label, model: model.name, request, parent: scope.traceParent });
  const events = context.run();
  const stream = new RunStream(trace ? { next: () => trace.within(() => events.next()) } : events, read, controller);
  const measure = services.metrics.observer(api, model.card);
  let failure: Problem | undefined;
  let unenforced: readonly string[] | undefined;

  function deliver(event: EventWithFiles): Frame[] | Promise<Frame[]> {
    const frames = encoder.encode(event, context);
    return recorder?.record(event, frames) ?? frames;
  }

  function read(event: RunEvent): Frame[] | Promise<Frame[]> {
    if (event.type === "runStart") services.queue.checkOpen();
    if (event.type === "runStart") unenforced = event.unenforced;
    measure(event);
    trace?.read(event);
    if (event.type === "runEnd") return end(event.result);
    return deliver(listMadeFiles(event));
  }

  async function end(result: RunResult): Promise<Frame[]> {
    controller.abort(); // No round follows, so the engine may give this run's cache to another.
    try {
      logRun(scope, label, model, result);
      const shown = redactFailure(result.end, scope.audience);
      failure = findFailure(shown);
      return await deliver({ type: "runEnd", result: { ...result, end: shown, receipt: signReceipt(scope, result) } });
    } finally {
      release();
    }
  }

  const cancel = (): Promise<unknown> => stream.cancel();
  const leaveQueue = services.queue.enter(key, cancel);
  function release(): void {
    leaveQueue();
    for (const signal of order.signals) signal?.removeEventListener("abort", cancel);
  }

  const starting = stream.start();
  for (const signal of order.signals) signal?.addEventListener("abort", cancel);
  if (order.signals.some((signal) => signal?.aborted)) void cancel();
  try {
    return { frames: await starting, failure: () => failure, unenforced };
  } catch (error) {
    release();
    if (!(error instanceof RuntimeError) || error.param !== "input") throw error;
    throw new RuntimeError({ code: error.code, problem: error.message, param: PROMPT_PARAMS[api] });
  }
}

function signReceipt({ services }: KeyScope, { end, rounds }: RunResult): string | undefined {
  // A round that could not be opened or withdrawn may still be entered later.
  if (end.reason === "failed" && end.problem.code === "ledger_unavailable") return undefined;
  const receipt = buildReceipt(rounds.map(({ entry }) => entry));
  return receipt && services.signer.sign("receipt", receipt);
}

function logRun({ log }: KeyScope, { id, api, key }: RunLabel, model: ServedModel, result: RunResult): void {
  const end = redactFailure(result.end, "operator");
  const line = { response: id, api, key, model: model.name, ...end, cache_rule: result.cacheRule };
  log[end.reason === "failed" ? "error" : "info"]({ ...line, usage: toWireUsage(result) }, "run settled");
}

function redactFailure(end: RunEnd, audience: KeyScope["audience"]): RunEnd {
  if (end.reason !== "failed") return end;
  const { forClients, ...problem } = end.problem;
  return { ...end, problem: forClients && audience === "client" ? { ...problem, problem: forClients } : problem };
}
