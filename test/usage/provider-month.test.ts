/** A month behind a provider that keeps its own bill, through the real server on its default settings. */
import { once } from "node:events";
import { expect, onTestFinished, vi } from "vitest";
import { serve } from "../../src/index.ts";
import { clientsOf } from "../support/clients.ts";
import { temporaryFolder } from "../support/files.ts";
import { PYTHON } from "../support/scripted.ts";
import { callsFunction, DONE, figures, finishes, says } from "../support/servers/chat-upstream.ts";
import { loopback, sendEvent, sendJson } from "../support/servers/loopback.ts";
import { slowTest } from "../support/slow.ts";
import { as } from "../support/store/keys.ts";
import { commandsOn } from "../support/store/ledger.ts";

const KINDS = ["plain", "tool", "stop", "hang-up", "drop", "plain", "hang-up"];
const BUDGET_PICO_USD = 4_000_000_000;

/** It counts in a way of its own, and charges for every request that it reads, whoever hears the end. */
async function startProvider() {
  const bill = new Map();
  const dropped = new Set();
  const server = await loopback(async ({ body }, response) => {
    if (body === undefined) return sendJson(response, { data: [{ id: "openai/gpt-oss-20b" }] });
    const question = body.messages.find(({ role }) => role === "user").content;
    const isLater = body.messages.at(-1).role === "tool";
    const prompt = 72 + JSON.stringify(body.messages).split(" ").length + (body.tools ? 60 : 0);
    const [cached, output] = [isLater ? prompt - 20 : 0, 8 + (bill.size % 5) * 7];
    const picoUsd = (prompt - cached) * 100_000 + cached * 10_000 + output * 500_000;
    const id = `gen-${bill.size}`;
    bill.set(id, { picoUsd, isPoor: question.includes("poor") });
    const send = (chunk) => sendEvent(response, { id, model: "openai/gpt-oss-20b", ...chunk });
    if (question.startsWith("drop") && !dropped.has(question)) return dropped.add(question) && response.destroy();
    const calls = question.startsWith("tool") && !isLater;
    send(calls ? callsFunction("python", '{"code":"print(6 * 7)"}') : says("It is so. END And more."));
    if (question.startsWith("hang-up")) return once(response, "close");
    send(finishes(calls ? "tool_calls" : "stop"));
    send({ choices: [], usage: { ...figures(prompt, output, cached), cost: picoUsd / 1e12 } });
    sendEvent(response, DONE);
    response.end();
  });
  onTestFinished(server.close);
  return { url: server.url, bill };
}

slowTest(
  "each finished round costs what the provider charged, the rest are labelled, and the budget holds",
  async () => {
    vi.useFakeTimers({ toFake: ["Date"], now: Date.UTC(2030, 5, 1, 12), shouldAdvanceTime: true });
    onTestFinished(() => vi.useRealTimers());
    const provider = await startProvider();
    const dataDir = temporaryFolder();
    const { runtime, json } = commandsOn(dataDir);
    const secrets = {
      rich: (await json("keys", "create", "rich", "--budget-usd", "50", "--per", "month")).secret,
      poor: (await json("keys", "create", "poor", "--budget-usd", "0.004", "--per", "month")).secret,
    };
    const server = await serve({ engine: "chat", engineUrl: [provider.url], port: 0, dataDir, logLevel: "silent" });
    onTestFinished(server.close);
    const { ask, chat } = clientsOf(server);

    async function work(name, day) {
      const kind = KINDS[(day - 1) % KINDS.length];
      const input = `${kind} ${name} ${day}${" word".repeat(500 + ((day * 617) % 2000))}`;
      const [key, model] = [as(secrets[name]), "gpt-oss-20b"];
      if (kind === "stop") return chat({ model, messages: [{ role: "user", content: input }], stop: ["END"] }, key);
      if (kind !== "hang-up") return ask({ model, input, tools: kind === "tool" ? [PYTHON] : [] }, key);
      for await (const { type } of await ask({ model, input, stream: true }, key))
        if (type.endsWith("text.delta")) break;
    }
    const refused = [];
    for (let day = 1; day <= 30; day += 1) {
      vi.setSystemTime(Date.UTC(2030, 5, day, 12));
      const refusal = (name) => (error) => refused.push(`${name} ${error.code}`);
      await Promise.all(Object.keys(secrets).map((name) => work(name, day).catch(refusal(name))));
    }
    await server.close();
    expect(new Set(refused)).toEqual(new Set(["poor budget_exceeded"]));

    const entries = (await runtime("audit", "export")).stdout.trim().split("\n").map(JSON.parse);
    expect(entries).toHaveLength(provider.bill.size);
    const finished = entries.filter(({ outcome }) => outcome === "completed");
    expect(finished.map((it) => [it.cost_pico_usd, it.billed_cached_tokens])).toEqual(
      finished.map((it) => [String(provider.bill.get(it.upstream_id).picoUsd), it.cached_tokens]),
    );
    expect(finished.filter(({ cached_tokens }) => cached_tokens > 0).length).toBeGreaterThan(4);
    const others = entries.filter(({ outcome }) => outcome !== "completed");
    expect(new Set(others.map((it) => `${it.outcome} ${it.source} ${it.cost_pico_usd}`))).toEqual(
      new Set(["cancelled retokenized null", "failed unknown null"]),
    );
    const charged = [...provider.bill.values()].filter(({ isPoor }) => isPoor).map(({ picoUsd }) => picoUsd);
    const total = charged.reduce((sum, picoUsd) => sum + picoUsd);
    expect(Math.abs(total - BUDGET_PICO_USD)).toBeLessThan(Math.max(...charged));
    expect((await json("audit", "verify")).ok).toBe(true);
  },
);
