import { Writable } from "node:stream";
import { startChat } from "../../src/api/chat/chat.ts";
import { startCompletion } from "../../src/api/completions/completions.ts";
import { serveRun } from "../../src/api/http/send.ts";
import { startMessage } from "../../src/api/messages/messages.ts";
import { startCompaction } from "../../src/api/responses/compact.ts";
import { startResponse } from "../../src/api/responses/responses.ts";
import { RuntimeError } from "../../src/errors.ts";
import { STOP_SEQUENCE } from "./author.ts";
import { watchSteps } from "./budget.ts";
import { chooseContext, contextFields } from "./context.ts";
import { takeTurn } from "./web-socket.ts";
import { APIS, bodyOf, take, takeEvents } from "./wire.ts";

const STARTS = { responses: startResponse, chat: startChat, completions: startCompletion, messages: startMessage };
const REFUSALS = [
  ...["queue_full", "budget_exceeded", "rate_limit_exceeded", "context_length_exceeded"],
  ...["unavailable", "ledger_unavailable", "storage_failed"],
];

/** Its `name` is a line of its prompt, by which the engine knows it. */
export function newClient({ chance }, number) {
  const { pick, happens, between } = chance;
  const [api, name] = [pick(APIS), `client ${number}\n`];
  const context = chooseContext(chance, api, name);
  const isStreamed = context?.way !== "compact route" && happens(0.6);
  const hasChoices = api === "chat" || api === "completions";
  const choices = hasChoices && happens(0.15) ? between(2, 3) : undefined;
  const isStored = happens(0.5);
  const hasTools = api !== "completions" && choices === undefined && happens(0.7);
  const isOnSocket = api === "responses" && isStreamed && happens(0.5);
  const isAgent = api !== "completions" && choices === undefined;
  const habits = ["mistake", "loop", "long thought", ...(hasTools ? ["python", "same call", "same call"] : [])];
  return {
    ...{ name, api, isStreamed, choices, isStored, hasTools, context, isOnSocket },
    habit: isAgent && happens(0.25) ? pick(habits) : undefined,
    budget: isAgent && happens(0.1) ? between(0, 40) : undefined,
    key: pick([null, null, null, "ada", "ada", "ada", "grace", "budgeted", "paced"]),
    text: `${"A line that many prompts share.\n".repeat(pick([0, 0, 5, 40]))}${name}`,
    maxTokens: happens(0.2) ? between(16, 30) : 300,
    stop: api !== "responses" && happens(0.1) ? [STOP_SEQUENCE] : undefined,
    isBackground: api === "responses" && isStreamed && !isOnSocket && isStored && happens(0.3),
    container: api === "messages" && happens(0.5) ? `container_${between(1, 2)}` : undefined,
    isRunning: hasChoices && isStreamed && happens(0.5),
    /** What the engine did for it. */
    rounds: [],
    /** What it was told, and when it was told each running count. */
    reply: {},
    progress: [],
  };
}

/** A connection that takes bytes as fast as its client reads them. */
function connect({ clock, chance, injects, trace }, client, { hangUpRate, slowRate }) {
  client.isSlow = client.isStreamed && injects("slow reader", slowRate);
  const pauseMs = client.isSlow ? chance.pick([20, 200]) : 0;
  // Longer than a model's turn in the memory.
  let stallMs = client.isSlow && injects("stalled reader", 0.1) ? 40_000 : 0;
  const write = (bytes, _encoding, done) => {
    const text = bytes.toString();
    trace(text);
    takeEvents(client.reply, text);
    if (client.isRunning) client.progress.push({ atMs: clock.nowMs, output: client.reply.outputSoFar ?? 0 });
    if (pauseMs > 0) clock.after(stallMs + chance.between(0, pauseMs), done);
    else done();
    stallMs = 0;
  };
  const socket = Object.assign(new Writable({ write, highWaterMark: 1024 }), { writeHead() {}, flushHeaders() {} });
  if (!chance.happens(hangUpRate)) return socket;
  clock.after(chance.between(0, chance.pick([10, 100, 500, 3000])), () => {
    if (socket.destroyed) return;
    client.hasLeft = injects("hang-up", 1);
    client.leftAtMs = clock.nowMs;
    socket.destroy();
  });
  return socket;
}

/** One request, from its JSON to the last byte of its reply. */
export async function visit(world, services, client, settings) {
  // A client that leaves early never learns the id of its run, which the checks need.
  const open = async (heading, ...rest) => {
    client.runId = heading.run.id;
    const entry = await services.meter.open(heading, ...rest);
    return entry && watchSteps(world, client, entry);
  };
  const scope = { ...services.forKey(client.key), services: { ...services, meter: { open } } };
  const socket = connect(world, client, settings);
  if (client.api === "responses" && client.isStored && world.chance.happens(settings.hangUpRate)) {
    const cancel = (live) => live && world.injects("cancel by id", 1) && live.cancel();
    world.clock.after(world.chance.between(0, 500), () => cancel(services.live.get(client.runId)));
  }
  const closed = new Promise((resolve) => socket.once("close", resolve));
  const body = { ...bodyOf(client), model: client.model, ...(client.context && contextFields(client)) };
  if (client.isOnSocket) {
    client.refusal = await takeTurn(world, scope, client, socket, body);
    world.expect([undefined, ...REFUSALS].includes(client.refusal), `A turn was refused with ${client.refusal}.`);
    client.isOver = true;
    return;
  }
  const context = { res: socket, socket, set() {}, state: { body: JSON.parse(JSON.stringify(body)) } };
  try {
    await serveRun(context, scope, client.context?.way === "compact route" ? startCompaction : STARTS[client.api]);
    if (context.body !== undefined && !client.hasLeft) {
      const text = typeof context.body === "string" ? context.body : JSON.stringify(context.body);
      world.trace(text);
      take(client.reply, JSON.parse(text));
    }
  } catch (error) {
    if (!(error instanceof RuntimeError && REFUSALS.includes(error.code))) throw error;
    client.refusal = error.code;
    world.count(`refused: ${error.code}`);
  }
  if (!socket.writableEnded) socket.destroy();
  await closed;
  client.isOver = true;
}
