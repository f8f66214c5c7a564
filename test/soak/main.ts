/** `npm run soak -- [runs] [heavy] [sessions]`: all three parts, or those named. It reads /proc, and so needs Linux. */
import { Argument, Command } from "commander";
import { z } from "zod";
import { soakHeavyKeys } from "./heavy-keys.ts";
import { soakSessions } from "./sessions.ts";
import { soak } from "./soak.ts";

const command = new Command("soak")
  .addArgument(new Argument("[parts...]").choices(["runs", "heavy", "sessions"]))
  .option("--runs <count>", "how many requests to send", "100000")
  .option("--turns <count>", "how long each session is", "1000")
  .option("--only <pattern>", "the heavy loads whose names match", "")
  .parse();
const isWanted = (part) => command.args.length === 0 || command.args.includes(part);
const turns = z.coerce.number().int().min(20).multipleOf(10).safeParse(command.opts().turns).data;
if (turns === undefined) command.error("--turns must be a multiple of 10, 20 or more.");
const runs = z.coerce.number().int().min(10).safeParse(command.opts().runs).data;
if (runs === undefined) command.error("--runs must be a whole number, 10 or more.");

const mib = (bytes) => `${(bytes / 2 ** 20).toFixed(1)} MiB`;
const onStage = (done, { heapBytes, residentBytes, descriptors, handles, children }) =>
  console.log(
    `${done} runs, ${Math.round(process.uptime())} s: heap ${mib(heapBytes)}, resident ${mib(residentBytes)},`,
    `descriptors ${descriptors}, handles ${handles}, children ${children}`,
  );
if (isWanted("runs")) console.log(await soak({ runs, stages: 10, onStage }));
if (isWanted("heavy"))
  await soakHeavyKeys({
    atOnce: 4,
    only: command.opts().only,
    onLoad: (name, row) => console.log(name, JSON.stringify(row)),
  });
if (isWanted("sessions")) console.table(await soakSessions({ turns }));
console.log("The soak passed.");
