import { Command } from "commander";
import { type Finding, findings } from "../runtime/doctor.ts";
import { loadSettings } from "../settings/load.ts";
import { type CommonFlags, settingsIn, withModelFlags, withPriceFlags } from "./options.ts";
import { inert, printJson } from "./output.ts";

const MARKS: Readonly<Record<Finding["state"], string>> = { works: "ok", off: "off", fails: "FAIL" };

export const doctorCommand = (): Command =>
  withPriceFlags(withModelFlags(new Command("doctor"))).action(async (flags: CommonFlags) => {
    process.stdout.on("error", () => undefined); // A reader such as `head` may close the pipe early.
    const all: Finding[] = [];
    for await (const finding of findings(await loadSettings(settingsIn(flags), process.env))) {
      all.push(finding);
      const detail = inert(finding.detail).replaceAll("\n", `\n${" ".repeat(19)}`);
      if (!flags.json) console.log(`${MARKS[finding.state].padEnd(6)}${finding.part.padEnd(12)} ${detail}`);
    }
    if (flags.json) printJson(all);
    if (all.some(({ state }) => state === "fails")) process.exitCode = 1;
  });
