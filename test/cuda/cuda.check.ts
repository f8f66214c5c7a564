import { execFileSync } from "node:child_process";
import { delimiter, join } from "node:path";
import { describe, expect, test } from "vitest";
import { cudaProviderPath, NVIDIA_WHEELS, wheelFolder } from "../../src/engine/onnx/devices/cuda-wheels.ts";
import { CASES } from "../../src/engine/onnx/devices/proof/compare.ts";
import { newMachine } from "./machine.ts";
import { CHECKPOINT_REPOSITORY, publishCheckpoint, writeConversion, writePublishedExport } from "./models.ts";
import { chatAfterConversion, chatAfterDownload, refuseBeforeDownload, serveSeveralRuns } from "./scenarios.ts";

const capability = (tenfold) => ({ variables: { STAND_IN_CAPABILITY: String(tenfold) } });

describe("on a card of 16 GB, at full size", () => {
  test("the first `runtime chat` downloads the published export, and answers", () => chatAfterDownload(newMachine()));

  test.each([
    ["the published export", writePublishedExport],
    ["our conversion", writeConversion],
  ])("%s serves long prompts from several runs", async (_, write) => serveSeveralRuns(newMachine(), await write()));
});

test.each([
  ["int4", 80],
  ["int8", 90],
  ["int4", 120],
])("`runtime chat` converts a checkpoint to %s, and answers on sm_%i", (precision, tenfold) =>
  chatAfterConversion(newMachine(capability(tenfold)), precision),
);

describe("before any download", () => {
  test.each([
    ["compute capability 7.5", capability(75), /capability 7.5.*needs 8.x, 9.0 or 12.0/],
    ["compute capability 10.0", capability(100), /capability 10.0/],
    ["a driver for CUDA 12.8", { variables: { STAND_IN_CUDA: "12080" } }, /runs CUDA 12.8.*driver to version 580/],
    ["no provider", { isInstalled: false }, /not installed for Stand-in GPU. Run `runtime install-cuda`.*740 MB/],
  ])("a card with %s is refused", (_, options, message) => refuseBeforeDownload(newMachine(options), message));

  test("`auto` says that a card has no provider, though it goes on without it", async () => {
    const machine = newMachine({ isInstalled: false });
    await publishCheckpoint(machine);
    const { status, stderr } = await machine.run("pull", CHECKPOINT_REPOSITORY);
    expect(stderr).toMatch(/^warning: CUDA is not installed for Stand-in GPU. Run `runtime install-cuda`.*download/s);
    expect(status).toBe(0);
  });

  // A case that the provider left to the CPU would pass, and one that it cannot run would give another message.
  test.each([80, 90, 120])("an sm_%i that computes nothing fails every case of the proof, once", async (tenfold) => {
    const machine = newMachine({ ...capability(tenfold), isProven: false });
    const refusal = `gives other results than the CPU for ${CASES.map(({ name }) => name).join(", ")}.`;
    expect(await machine.run("install-cuda")).toMatchObject({ status: 1, stderr: expect.stringContaining(refusal) });
    const { launches } = machine.counters();
    await refuseBeforeDownload(machine, refusal);
    expect(machine.counters()).toMatchObject({ launches, illegalCalls: 0 });
  });
});

test("NVIDIA's own libraries, as installed, have every symbol that the provider needs", () => {
  const folders = [...NVIDIA_WHEELS.map(wheelFolder), join(newMachine().home, "driver")];
  const env = { PATH: process.env.PATH, LD_LIBRARY_PATH: folders.join(delimiter) };
  const report = execFileSync("ldd", ["-r", cudaProviderPath()], { env, encoding: "utf8" });
  // onnxruntime itself supplies this one.
  expect(report.match(/not found|undefined symbol: \w+/g)).toEqual(["undefined symbol: Provider_GetHost"]);
});
