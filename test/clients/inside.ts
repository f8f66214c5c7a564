/** The part of `npm run check-clients` that runs in the namespace, once the clients are installed. */
import { chooseClients } from "./clients.ts";
import { assertOnlyLoopback } from "./namespace.ts";
import { runSession } from "./session.ts";

assertOnlyLoopback();

function sumUsage(runs) {
  const sum = (count) => runs.reduce((total, { usage }) => total + count(usage), 0);
  return {
    input: sum((usage) => usage.input_tokens),
    cached: sum((usage) => usage.input_tokens_details.cached_tokens),
    output: sum((usage) => usage.output_tokens),
    reasoning: sum((usage) => usage.output_tokens_details.reasoning_tokens),
  };
}

/** `shown` is what the client printed, and `served` the server's usage. */
const compare = (task, shown, served) => [
  shown.answer !== task.answer && `The answer was not shown. The client's: ${JSON.stringify(shown.answer)}`,
  ...Object.entries(shown.usage).map(
    ([kind, count]) => count !== served[kind] && `The client counts ${count} ${kind} tokens, not ${served[kind]}.`,
  ),
];

for (const client of chooseClients(process.argv.slice(2))) {
  for (const task of client.tasks) {
    const { exit, stdout, stderr, prompts, runs, taskFaults } = await runSession(client, task);
    const served = sumUsage(runs);
    const ending = exit === 0 ? compare(task, client.read(stdout), served) : [`The client ended with ${exit}.`];
    const faults = [...ending, ...taskFaults].filter(Boolean);
    const title = `${client.name}${client.mode ? ` (${client.mode})` : ""} ${task.name}`;
    const summary = `${runs.length} requests, ${prompts.length} rounds, ${JSON.stringify(served)}`;
    console.log(`${faults.length === 0 ? "ok" : "FAILED"} ${title}: ${summary}`);
    if (faults.length === 0) continue;
    console.error([...faults, "Its stdout:", stdout, "Its stderr:", stderr].join("\n"));
    process.exitCode = 1;
  }
}
