/** Cancelling and following a response across processes, so that a load balancer may send a client to any of them. */
import { setTimeout } from "node:timers/promises";
import { RuntimeError } from "../../errors.ts";
import type { ResponseState } from "../../store/responses.ts";
import { memoryBudget } from "../run/history-budget.ts";
import type { KeyScope } from "../run/scope.ts";
import { showInterruption } from "../runs/response-list.ts";
import { batchEvents } from "./live-response.ts";
import type { ModelResponse, ResponseEvent } from "./wire.ts";

const POLL_MS: number = 200;
const CANCEL_WAIT_MS: number = 10_000;

/** Handles other processes' cancel and stream requests for responses that run here. Returns a stop function. */
export function serveRemoteRequests({ responses, services: { relay, live } }: KeyScope): () => Promise<void> {
  /** How many events of each followed response have been relayed. */
  const passed = new Map<string, number>();
  let hasRequests = false;

  async function serve(): Promise<void> {
    await responses.disown();
    if (live.size === 0 && !hasRequests) return;
    const requests = await relay.pendingRequests();
    hasRequests = requests.length > 0;
    const serving = requests.map(async ({ response_id: id, wish: action }) => {
      const response = live.get(id);
      if (response === undefined) {
        // It may have been stored a moment ago, and be about to start.
        if (!responses.isRunningHere(id)) await relay.forget(id).then(() => passed.delete(id));
      } else if (action === "cancel") void response.cancel();
      else {
        const [first, next] = [passed.get(id) ?? 0, response.events.length];
        if (next > first) await relay.pass(id, response.events.slice(first), next).then(() => passed.set(id, next));
      }
    });
    await Promise.allSettled(serving);
  }

  let serving: Promise<void> | undefined;
  const timer = setInterval(() => {
    // A failure is retried at the next poll.
    serving ??= Promise.allSettled([serve()]).then(() => (serving = undefined));
  }, POLL_MS).unref();
  return async () => {
    clearInterval(timer);
    await serving;
  };
}

/** Resolves when the response is no longer running. */
export async function cancelInOtherProcess({ responses, services: { relay } }: KeyScope, id: string): Promise<void> {
  await relay.request(id, "cancel");
  for (const deadlineMs = performance.now() + CANCEL_WAIT_MS; performance.now() < deadlineMs; ) {
    await setTimeout(POLL_MS / 2);
    if ((await responses.findHeading(id))?.state !== "running") return;
  }
  const problem = "The process that is making that response has been asked to stop it, and has not answered.";
  throw new RuntimeError({ code: "conflict", problem, remedy: "Try again." });
}

/** Streams a background response that is not running in this process, from sequence number `first`. */
export async function* storedEvents(
  scope: KeyScope,
  body: ModelResponse,
  readState: () => Promise<ResponseState>,
  first: number,
  hangUp: AbortSignal,
): AsyncGenerator<ResponseEvent[]> {
  const { responses, services } = scope;
  const { relay } = services;
  let state = await readState();
  let next = first;
  if (state === "running") await relay.request(body.id, "follow");
  for (; state === "running"; state = await readState()) {
    const events = await relay.events(body.id, next);
    next += events.length;
    yield* batchEvents(events, 0);
    await setTimeout(POLL_MS);
    if (hangUp.aborted) return;
  }
  if (state === "ended") return yield* batchEvents(await responses.events(body.id, memoryBudget(scope)), next);
  // An interrupted response's events were lost with its process, but the client still needs a terminal event.
  const response = showInterruption({ body, state });
  yield [
    ...(next === 0 ? [{ type: "response.created", response, sequence_number: 0 } as const] : []),
    { type: "response.failed", response, sequence_number: Math.max(next, 1) },
  ];
}
