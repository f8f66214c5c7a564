/** Runs contestants in turn, each in a process of its own. */
import { cpus } from "node:os";
import { startServer } from "../streaming/start.ts";

/** A long load is cut into turns of this many output tokens, so that a change in the machine's speed meets every side. */
const TURN_TOKENS = 256;

const outputTokensOf = ({ conversations }) => conversations.flat().reduce((sum, { output }) => sum + output.length, 0);

/** The CPU time that the machine has spent on anything but the players. */
async function othersMs(players) {
  let busyMs = cpus().reduce((sum, { times }) => sum + times.user + times.nice + times.sys, 0);
  for (const { child } of players) busyMs -= (await child.ask("used")).cpuMs;
  return busyMs;
}

async function playInTurns(players, loadOf) {
  const totals = [];
  for (const { child, contestant } of players) {
    totals.push(outputTokensOf(loadOf(contestant)));
    await child.ask("begin", loadOf(contestant));
  }
  const turns = Math.ceil(Math.max(...totals) / TURN_TOKENS);
  for (let turn = 1; turn <= turns; turn += 1) {
    for (const [at, { child }] of players.entries()) {
      await child.ask("advance", Math.ceil((totals[at] * turn) / turns));
    }
  }
  return Promise.all(players.map(({ child }) => child.ask("result")));
}

/**
 * `contestants` maps names to `{ side, settings }`, and `loadOf(repeat, contestant)` gives what each plays. Repeat -1
 * warms up and is not counted. Gives, by name, its settings, its facts, how long it took to open, each repeat's result and the process's peak memory.
 */
export async function contest(contestants, loadOf, repeats) {
  const players = [];
  try {
    for (const [name, contestant] of Object.entries(contestants)) {
      const player = { name, contestant, child: await startServer(`../peer/${contestant.side}`), runs: [] };
      players.push(player);
      const openedMs = performance.now();
      player.facts = await player.child.ask("open", contestant.settings);
      player.openSeconds = (performance.now() - openedMs) / 1000;
    }
    const [startedMs, othersBeforeMs] = [performance.now(), await othersMs(players)];
    for (let repeat = -1; repeat < repeats; repeat += 1) {
      const order = repeat % 2 === 0 ? players : players.toReversed();
      const results = await playInTurns(order, (contestant) => loadOf(repeat, contestant));
      if (repeat >= 0) for (const [at, { runs }] of order.entries()) runs.push(results[at]);
    }
    const disturbance = ((await othersMs(players)) - othersBeforeMs) / (performance.now() - startedMs);
    if (disturbance > 0.05)
      console.warn(`Do not trust the next row: other processes took ${disturbance.toFixed(2)} of a core while it ran.`);
    const outcomes = {};
    for (const { name, contestant, facts, openSeconds, runs, child } of players)
      outcomes[name] = { ...contestant, facts, openSeconds, runs, ...(await child.ask("used")) };
    return outcomes;
  } finally {
    for (const { child } of players) await child.close();
  }
}
