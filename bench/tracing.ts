/**
 * What traces add to a stored run over HTTP. The engine takes no time, so a real run's share is smaller.
 * Usage: npx tsx bench/tracing.ts
 */
import { once } from "node:events";
import { createServer } from "node:http";
import { postResponse, quantile } from "./streaming/post.ts";
import { startServer } from "./streaming/start.ts";

const WARM_UP_RUNS = 300;
const RUNS = 1000;
const BODY = JSON.stringify({ input: "Hi", max_output_tokens: 200 });

async function startCollector({ answers }) {
  const collector = { exports: 0 };
  const server = createServer((request, response) => {
    collector.exports += 1;
    if (answers) request.resume().on("end", () => response.end());
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return Object.assign(collector, { url: `http://127.0.0.1:${server.address().port}` });
}

// The second server that is off shows how much two equal ones differ.
const collectors = {
  off: undefined,
  "off, again": undefined,
  on: await startCollector({ answers: true }),
  "on, collector hangs": await startCollector({ answers: false }),
};
const sides = [];
for (const [name, collector] of Object.entries(collectors)) {
  const server = await startServer("runtime-server", { OTEL_EXPORTER_OTLP_ENDPOINT: collector?.url ?? "" });
  sides.push({ name, collector, server, timesMs: [] });
}

for (let run = -WARM_UP_RUNS; run < RUNS; run += 1) {
  for (const { server, timesMs } of run % 2 ? sides.toReversed() : sides) {
    const startMs = performance.now();
    const reply = await postResponse(server.url, BODY);
    if (!reply.includes('"status":"completed"')) throw new Error(`Unexpected reply: ${reply}`);
    if (run >= 0) timesMs.push(performance.now() - startMs);
  }
}
await Promise.all(sides.map(({ server }) => server.close()));

const offMs = sides[0].timesMs;
console.table(
  sides.map(({ name, collector, timesMs }) => ({
    tracing: name,
    "median ms": quantile(timesMs, 0.5).toFixed(2),
    ratio: quantile(
      timesMs.map((ms, run) => ms / offMs[run]),
      0.5,
    ).toFixed(3),
    exports: collector?.exports ?? 0,
  })),
);
