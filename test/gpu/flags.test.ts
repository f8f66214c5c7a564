import { spawnSync } from "node:child_process";
import { expect } from "vitest";
import { packagePath } from "../../src/package-path.ts";
import { slowTest } from "../support/slow.ts";

const check = (...flags) =>
  spawnSync(process.execPath, ["--import", "tsx", packagePath("bench/gpu/check.ts"), "--shape", "tiny", ...flags], {
    encoding: "utf8",
    timeout: 60_000,
  });

slowTest("the GPU check's --help lists its flags", () => {
  expect(check("--help")).toMatchObject({ status: 0, stderr: "", stdout: expect.stringContaining("--contexts") });
});

slowTest.each([
  [["--speed"], 2, "unknown option '--speed'"],
  [["--folder"], 2, "argument missing"],
  [["--folder", "no-such-folder"], 1, "no-such-folder"],
  [["--contexts", "128,1.5"], 2, '"1.5" is not a whole number'],
  [["--contexts", "16384"], 2, "from 1 to 16256"],
  [["--layers", "0"], 2, '"0" is not a whole number'],
  [["--device", "cpu"], 2, "webgpu, cuda"],
])("the GPU check refuses %j in one line", (flags, expectedStatus, text) => {
  const { status, stderr } = check(...flags);
  expect([status, stderr.trim().split("\n")]).toEqual([expectedStatus, [expect.stringContaining(text)]]);
});
