import { request } from "node:http";
import { APIS, bodyOf, PATHS, take, takeEvents } from "../simulation/wire.ts";

const RUNS_PER_SANDBOX = 400;

/** The mix is a function of the run's number. Its periods share no factor, so every combination comes up. */
export function planOf(index) {
  const api = APIS[index % 4];
  const hangsUp = Math.floor(index / 8) % 10 === 9;
  const computes = api !== "completions" && index % (RUNS_PER_SANDBOX + 1) === 0;
  const lingers = hangsUp && !computes && index % 3 > 0;
  return {
    ...{ api, hangsUp, computes, lingers, isStreamed: index % 8 >= 4, isStored: index % 3 > 0 },
    text: `Run ${index}: please${computes ? " compute" : lingers ? " linger" : " answer"}.`,
    hasTools: computes || index % 7 === 0,
    maxTokens: !computes && index % 11 === 0 ? 16 : 200,
    // Some leave at a set time, wherever the run has got to. A stream's reader may leave at its first bytes instead.
    leavesAfterMs: index % 47,
  };
}

/** Resolves to the reply, or to nothing for a client that hangs up. */
export const send = (url, agent, plan) =>
  new Promise((resolve, reject) => {
    const headers = { "content-type": "application/json" };
    const outgoing = request(url + PATHS[plan.api], { method: "POST", agent, headers }, (response) => {
      const chunks = [];
      // A run that is quicker than its client's patience still has its reply left unread.
      if (plan.hangsUp) return void outgoing.destroy();
      response.on("data", (chunk) => chunks.push(chunk)).on("error", reject);
      response.on("end", () => {
        const text = Buffer.concat(chunks).toString();
        if (response.statusCode !== 200) reject(new Error(`${plan.text} got ${response.statusCode}: ${text}`));
        else resolve(plan.isStreamed ? takeEvents({}, text) : take({}, JSON.parse(text)));
      });
    });
    outgoing.on("error", (error) => plan.hangsUp || reject(error));
    outgoing.end(JSON.stringify(bodyOf(plan)));
    if (!plan.hangsUp) return;
    const timer = plan.isStreamed ? undefined : setTimeout(() => outgoing.destroy(), plan.leavesAfterMs);
    outgoing.on("close", () => resolve(void clearTimeout(timer)));
  });
