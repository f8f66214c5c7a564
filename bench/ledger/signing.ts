/** What a receipt adds to a run over HTTP. The engine takes no time, so a real run's share is smaller. */
import { postResponse, quantile } from "../streaming/post.ts";
import { startServer } from "../streaming/start.ts";

const WARM_UP = { tokens: 8, clients: 32, runs: 1920 };
const CASES = [
  { tokens: 8, clients: 1, runs: 1, pairs: 450 },
  { tokens: 8, clients: 32, runs: 64, pairs: 80 },
  { tokens: 200, clients: 1, runs: 1, pairs: 450 },
];

async function timeRuns(server, { tokens, clients, runs }, isSigned) {
  await server.ask("setSigning", isSigned);
  const body = JSON.stringify({ input: "Hi", max_output_tokens: tokens });
  const started = performance.now();
  const client = async () => {
    for (let run = 0; run < runs / clients; run += 1) {
      const reply = await postResponse(server.url, body);
      if (!reply.includes(isSigned ? '"receipt":"' : '"receipt":null')) throw new Error(`Unexpected reply: ${reply}`);
    }
  };
  await Promise.all(Array.from({ length: clients }, client));
  return (performance.now() - started) / runs;
}

export async function measureSigning() {
  const server = await startServer("runtime-server");
  await timeRuns(server, WARM_UP, true);
  const rows = [];
  for (const load of CASES) {
    const pairs = [];
    for (let pair = 0; pair < load.pairs; pair += 1) {
      const ms = {};
      for (const isSigned of pair % 2 ? [true, false] : [false, true])
        ms[isSigned ? "signed" : "bare"] = await timeRuns(server, load, isSigned);
      pairs.push(ms);
    }
    const added = pairs.map(({ signed, bare }) => 100 * (signed / bare - 1));
    const bareMs = pairs.map(({ bare }) => bare);
    rows.push({
      tokens: load.tokens,
      clients: load.clients,
      "unsigned ms a run": quantile(bareMs, 0.5).toFixed(2),
      "added %": quantile(added, 0.5).toFixed(1),
      quartiles: [0.25, 0.75].map((share) => quantile(added, share).toFixed(1)).join(" to "),
    });
  }
  await server.close();
  console.log("\nSigning, switched on and off in one server. Medians of the pairs. Target: under 3%.");
  console.table(rows);
}
