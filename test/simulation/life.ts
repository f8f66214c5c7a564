/** One server process, from its start to its crash or shutdown. */
import { pino } from "pino";
import { Containers } from "../../src/agent/containers.ts";
import { startServices } from "../../src/runtime/services.ts";
import { PRICE } from "../support/store/rounds.ts";
import { newTokenizer } from "./author.ts";
import { visit } from "./clients.ts";
import { startPython } from "./guests.ts";
import { checkNotes } from "./invariants.ts";
import { startModels } from "./models.ts";

const CONTAINER_IDLE_MS = 1000;
const log = pino({ level: "silent" });

/** Each life has its own mix, with some faults off altogether, so that one kind cannot hide the others. */
const settingsOf = ({ pick, between, happens }) => ({
  ...{
    slots: between(1, 5),
    contextTokens: pick([160, 512, 512]),
    /** From one context for all the slots, to one for each. */
    poolShare: pick([0, 0, 0.2, 1]),
    isDrafting: happens(0.7),
    stepMs: pick([2, 10, 10, 60]),
  },
  ...{ places: between(1, 4), waitSeconds: pick([1, 600]), warm: between(0, 2), kept: pick([0, 2, 8]) },
  limits: {
    ...{ runs: pick([6, 16, 24]), toolOutputTokens: 30, conversationMb: 16, storageMb: 1024 },
    ...(happens(0.4) ? { rounds: 16, toolCalls: 12 } : { rounds: between(2, 6), toolCalls: between(1, 5) }),
  },
  ...{ modelNames: happens(0.35) ? ["scripted", "other"] : ["scripted"], loadMs: pick([5, 200, 2000]) },
  cacheRule: pick(["first-round", "all-rounds"]),
  ...{ gapMs: pick([100, 300, 600]), diskMs: pick([0, 3, 20]), diskFailing: pick([0, 0, 0, 0.02, 0.3, 1]) },
  ...{ damageRate: pick([0, 0.1, 0.5]), failureRate: pick([0, 0.002, 0.03]), toolFaultRate: pick([0, 0.03, 0.15]) },
  ...{ hangUpRate: pick([0, 0.2, 0.6]), slowRate: pick([0, 0.1, 0.4]) },
});

async function start(world, disk, settings, clients) {
  const tokenizer = newTokenizer(world);
  const named = new Map(clients.map((client) => [tokenizer.idsOf(client.name)[0], client]));
  const engines = startModels(world, settings, tokenizer, (prompt) => named.get(prompt.find((id) => named.has(id))));
  const python = startPython(world, settings);
  const services = await startServices({
    storeSettings: {},
    models: engines.models,
    tools: new Map([["python", python.tool]]),
    containers: new Containers({ kept: settings.kept, idleSeconds: CONTAINER_IDLE_MS / 1000 }),
    settings: { reasoning: "auto", retentionDays: 30, keepAliveSeconds: 1, attachmentsMb: 1, tags: [] },
    ...{ limits: settings.limits, database: disk.connect(settings.diskMs) },
    ...{ mcpLabels: new Map(), toolKeys: new Map(), pricesFor: () => () => PRICE, log },
    ...{ now: () => new Date(Date.now()), nowMs: () => world.clock.nowMs },
  });
  return { services, engines, python };
}

/** Once the faults have stopped and the clients have gone, the server must be as good as new. */
async function checkIdle({ clock, expect }, disk, { services, engines, python }, { limits }) {
  while (services.live.size > 0) await clock.sleep(100);
  await clock.sleep(CONTAINER_IDLE_MS + 500);
  expect(services.meter.fault === undefined, "The meter has not recovered with the disk.");
  expect(disk.all("select 1 from open_rounds").length === 0, "A round is open on an idle server.");
  await python.checkIdle();
  try {
    const places = Array.from({ length: limits.runs }, () => services.queue.enter(null, async () => {}));
    for (const leave of places) leave();
  } catch (error) {
    expect(false, `An idle server refused a run: ${error.message}`);
  }
  for (const engine of engines.loaded) engine.checkIdle();
}

/** `ending` is "crash", "shutdown" in the midst of the load, or "idle". */
export async function live(world, disk, clients, ending) {
  const { clock, chance, count, injects, expect } = world;
  const settings = settingsOf(chance);
  world.trace(`start ${JSON.stringify(settings)}`);
  const server = await start(world, disk, settings, clients);
  const life = { ...settings, ending };

  const spanMs = clients.length * settings.gapMs;
  const sometime = (action) => clock.after(chance.between(0, spanMs), action);
  const outage = () => {
    disk.failing = settings.diskFailing;
    faults.push(clock.after(chance.between(1, 2000), () => Object.assign(disk, { failing: 0 })));
  };
  const faults = [sometime(outage), sometime(outage)];
  faults.push(sometime(() => injects("lost device", 0.05) && [...server.engines.loaded][0]?.loseDevice()));
  faults.push(sometime(() => injects("engine thread dies", 0.05) && [...server.engines.loaded][0]?.killThread()));

  clock.after(250, () => checkNotes(world, disk, clients), true);

  const visits = [];
  for (const client of clients) {
    await clock.sleep(chance.happens(0.5) ? 0 : chance.between(0, 4 * settings.gapMs));
    client.life = life;
    client.model = chance.pick(settings.modelNames);
    const visiting = visit(world, server.services, client, settings);
    visits.push(visiting.catch((error) => expect(false, `A request threw: ${error.stack}`)));
  }
  await (ending === "idle" ? Promise.all(visits) : clock.sleep(chance.between(0, chance.pick([20, 300, 2000]))));
  count(ending);
  for (const fault of faults) clock.cancel(fault);
  life.endedMs = clock.nowMs;
  life.mayLose = ending === "crash" || (ending === "shutdown" && disk.failing > 0);
  if (ending === "idle") {
    disk.failing = 0;
    await checkIdle(world, disk, server, settings);
  }
  if (ending !== "crash") {
    server.engines.isClosing = true;
    await server.services.close();
    expect(server.python.living.size === 0, "A sandbox outlived the server.");
    expect(settings.modelNames.length === 1 || server.engines.loaded.size === 0, "A model outlived the server.");
    await Promise.all(visits);
    expect(life.mayLose || disk.all("select 1 from open_rounds").length === 0, "A shutdown left a round open.");
  }
  clock.clear();
  disk.failing = 0;
}
