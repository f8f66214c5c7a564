/** The part of `npm run check-clients` that runs in the namespace. Its argument is the clients' `node_modules`. */
import { CLIENTS } from "./command-lines.ts";
import { assertOnlyLoopback } from "./namespace.ts";
import { roundTrip } from "./round-trip.ts";
import { runSession } from "./session.ts";

assertOnlyLoopback();

function totalOf(runs) {
  const sum = (count) => runs.reduce((total, { usage }) => total + count(usage), 0);
  return {
    input: sum((usage) => usage.input_tokens),
    cached: sum((usage) => usage.input_tokens_details.cached_tokens),
    output: sum((usage) => usage.output_tokens),
    reasoning: sum((usage) => usage.output_tokens_details.reasoning_tokens),
  };
}

for (const client of CLIENTS) {
  const trip = roundTrip(client);
  const { exit, stdout, stderr, prompts, runs } = await runSession(client, process.argv[2], trip);
  const served = totalOf(runs);
  const faults =
    exit === 0 ? trip.faultsOf({ prompts, served, shown: client.read(stdout) }) : [`The client ended with ${exit}.`];
  const summary = `${runs.length} requests, ${prompts.length} rounds, ${JSON.stringify(served)}`;
  console.log(`${faults.length === 0 ? "ok" : "FAILED"} ${client.npmPackage}: ${summary}`);
  if (faults.length === 0) continue;
  console.error([...faults, "Its stdout:", stdout, "Its stderr:", stderr].join("\n"));
  process.exitCode = 1;
}
