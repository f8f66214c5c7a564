/** `npm run simulate -- --runs N --seed S` */
import { Command, InvalidArgumentError } from "commander";
import { launch, seenIn } from "./launch.ts";
import { BUGS } from "./planted.ts";
import { RUNS_PER_SEED } from "./size.ts";

const from = (least) => (text) => {
  if (/^\d{1,9}$/.test(text) && Number(text) >= least) return Number(text);
  throw new InvalidArgumentError(`It must be a whole number, ${least} or more.`);
};
const { runs, seed, trace, planted } = new Command("simulate")
  .option("--runs <count>", `how many requests, rounded up to whole seeds of ${RUNS_PER_SEED}`, from(1), 10_000)
  .option("--seed <number>", "the first seed", from(0), 1)
  .option("--trace", "print all that happens to stderr")
  .option(
    "--planted [pattern]",
    "plant each bug of planted.ts in turn, or those whose names match, and expect a failure",
  )
  .parse()
  .opts();
const seeds = Math.ceil(runs / RUNS_PER_SEED);

async function catchPlanted() {
  for (const bug of BUGS.filter(({ name }) => planted === true || name.match(planted))) {
    const last = (await launch({ seed, seeds, bug })).at(-1);
    const isCaught = bug.symptom.test(last.failure ?? "");
    console.log(`${isCaught ? "Caught" : "MISSED"}: ${bug.name}\n  seed ${last.seed}: ${last.failure ?? "no failure"}`);
    if (!isCaught) process.exitCode = 1;
  }
}

async function search() {
  const onSeed = (result) => {
    const done = result.seed - seed + 1;
    if (result.failure !== undefined) {
      const replay = `npm run simulate -- --seed ${result.seed} --runs ${RUNS_PER_SEED} --trace`;
      console.log(`Seed ${result.seed} failed: ${result.failure}\n  Replay: ${replay}`);
    } else if (done % 100 === 0) console.log(`${done * RUNS_PER_SEED} runs, ${Math.round(process.uptime())} s`);
  };
  const results = await launch({ seed, seeds, traces: trace, onSeed });
  const failed = results.filter(({ failure }) => failure !== undefined).length;
  const rounds = results.reduce((sum, result) => sum + result.rounds, 0);
  console.table(seenIn(results));
  console.log(`${seeds * RUNS_PER_SEED} runs, ${rounds} rounds. ${failed} of ${seeds} seeds failed.`);
  console.log(`The trace of seed ${results.at(-1).seed} has the hash ${results.at(-1).hash}.`);
  if (failed > 0) process.exitCode = 1;
}

await (planted ? catchPlanted() : search());
