/** The process whose clock is simulated. It prints a line of JSON for each seed, and its trace to stderr if asked. */
import { BUGS } from "./planted.ts";
import { simulate } from "./simulate.ts";

const { seed: first, seeds, traces, bug } = JSON.parse(process.argv[2]);
BUGS.find(({ name }) => name === bug)?.plant();
for (let seed = first; seed < first + seeds; seed += 1) {
  const result = await simulate(seed, traces ? (line) => console.error(line.trimEnd()) : undefined);
  console.log(JSON.stringify(result));
  if (bug !== undefined && result.failure !== undefined) break;
}
