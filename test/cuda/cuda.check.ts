import { describe, test } from "vitest";
import { newMachine } from "./machine.ts";
import { writeConversion, writePublishedExport } from "./models.ts";
import { chatAfterConversion, chatAfterDownload, refuseBeforeDownload, serveSeveralRuns } from "./scenarios.ts";

const capability = (tenfold) => ({ variables: { STAND_IN_CAPABILITY: String(tenfold) } });

describe("on a card of 16 GB", () => {
  test("the first `runtime chat` downloads the published export, and answers", () => chatAfterDownload(newMachine()));

  test.each(["int4", "int8"])("`runtime chat` converts a checkpoint to %s, and answers", (precision) =>
    chatAfterConversion(newMachine(), precision),
  );

  test.each([
    ["the published export", writePublishedExport],
    ["our conversion", writeConversion],
  ])("%s serves long prompts from several runs, at full size", async (_, write) =>
    serveSeveralRuns(newMachine(), await write()),
  );
});

describe("before any download", () => {
  test.each([
    ["compute capability 7.5", capability(75), /capability 7.5.*needs 8.x, 9.0 or 12.0/],
    ["compute capability 10.0", capability(100), /capability 10.0/],
    ["a driver for CUDA 12.8", { variables: { STAND_IN_CUDA: "12080" } }, /runs CUDA 12.8.*driver to version 580/],
    ["no provider", { isInstalled: false }, /not installed for Stand-in GPU. Run `runtime install-cuda`.*740 MB/],
  ])("a card with %s is refused", (_, options, message) => refuseBeforeDownload(newMachine(options), message));
});
