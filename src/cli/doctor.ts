import { Command } from "commander";
import { type Finding, runDoctor } from "../runtime/doctor.ts";
import { loadSettings } from "../settings/load.ts";
import { type CommonFlags, toSettings, withModelFlags, withPriceFlags } from "./options.ts";
import { printJson, showControls } from "./output.ts";

const MARKS: Readonly<Record<Finding["state"], string>> = { works: "ok", off: "off", fails: "FAIL" };

export const doctorCommand = (): Command =>
  withPriceFlags(withModelFlags(new Command("doctor"))).action(async (flags: CommonFlags) => {
    process.stdout.on("error", () => undefined); // A reader such as `head` may close the pipe early.
    const all: Finding[] = [];
    for await (const finding of runDoctor(await loadSettings(toSettings(flags), process.env))) {
      all.push(finding);
      const detail = showControls(finding.detail).replaceAll("\n", `\n${" ".repeat(19)}`);
      if (!flags.json) console.log(`${MARKS[finding.state].padEnd(6)}${finding.part.padEnd(12)} ${detail}`);
    }
    if (flags.json) printJson(all);
    if (all.some(({ state }) => state === "fails")) process.exitCode = 1;
  });
