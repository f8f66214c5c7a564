/** `npm run soak -- --runs N`. It reads /proc, and so needs Linux. */
import { Command } from "commander";
import { z } from "zod";
import { soak } from "./soak.ts";

const command = new Command("soak").option("--runs <count>", "how many requests to send", "100000").parse();
const runs = z.coerce.number().int().min(10).safeParse(command.opts().runs).data;
if (runs === undefined) command.error("--runs must be a whole number, 10 or more.");

const mib = (bytes) => `${(bytes / 2 ** 20).toFixed(1)} MiB`;
const onStage = (done, { heapBytes, residentBytes, descriptors, handles, children }) =>
  console.log(
    `${done} runs, ${Math.round(process.uptime())} s: heap ${mib(heapBytes)}, resident ${mib(residentBytes)},`,
    `descriptors ${descriptors}, handles ${handles}, children ${children}`,
  );
console.log("The soak passed.", await soak({ runs, stages: 10, onStage }));
