import { Readable } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Inbox } from "../../tools/sandbox/inbox.ts";
import { readReply } from "../../tools/sandbox/reply.ts";
import { file } from "./support.ts";

const line = (message) => `${JSON.stringify(message)}\n`;
const RESULT = line({ type: "result", output: "é", failed: false });
const header = (name, size) => line({ type: "file", name, size });
const read = (...chunks) => readReply(new Inbox(Readable.from(chunks.map((chunk) => Buffer.from(chunk)))), 100);

test("a reply reads the same however it is cut into chunks", async () => {
  const whole = Buffer.from(`${header("a/é", 4)}x\ny\n${header("b", 0)}${RESULT}`);
  await fc.assert(
    fc.asyncProperty(fc.uniqueArray(fc.integer({ min: 1, max: whole.length - 1 })), async (cuts) => {
      const edges = [0, ...cuts.sort((a, b) => a - b)];
      expect(await read(...edges.map((from, at) => whole.subarray(from, edges[at + 1])))).toEqual({
        message: { type: "result", output: "é", failed: false },
        files: [file("a/é", "x\ny\n"), file("b", "")],
        misnamed: [],
        removed: [],
      });
    }),
  );
});

test.each(["../a", "a/../../b", "/etc/a", "", "a//b", ".", "..\\a", "C:a", "a\nb", "\u001b[2J", "\ud800", "a\u202eb"])(
  "a file that the guest names %j is not handed on",
  async (name) => {
    expect(await read(header(name, 1), "x", RESULT)).toMatchObject({ files: [], misnamed: [name] });
  },
);

test.each([
  ["too many files", [header("a", 0).repeat(21), RESULT], "over a limit"],
  ["too many bytes", [header("a", 1), "x", header("b", 32 * 2 ** 20)], "over a limit"],
  ["a flood of progress", [line({ type: "progress", output: "" }).repeat(10_000), RESULT], "over a limit"],
  ["too many removals", [line({ type: "removed", name: "a" }).repeat(10_001), RESULT], "over a limit"],
  ["too large an archive", [line({ type: "archive", size: 64 * 2 ** 20 + 1 })], "over a limit"],
  ["a negative size", [header("a", -1), RESULT], "size"],
  ["too much output", [line({ type: "result", output: "a".repeat(1000), failed: false })], "over a limit"],
  ["a line with no end", ["a".repeat(100_000), "a"], "longer than"],
  ["half a file", [header("a", 2), "x"], "ended"],
  ["something other than JSON", ["hello\n"], "JSON"],
])("a guest that sends %s is not believed", async (_, chunks, problem) => {
  await expect(read(...chunks)).rejects.toThrow(problem);
});
