import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { O200K_CONTROL_IDS } from "../../harmony/tokens.ts";
import { batchPieces } from "../../src/model/tokenizer/batches.ts";
import { loadCodec } from "../../src/model/tokenizer/codec.ts";
import { encodeWithin, startTokenizer } from "../../src/model/tokenizer/tokenizer.ts";
import { DEMO, temporaryFolder } from "../support/files.ts";

const DEMO_TOKENIZER = join(DEMO, "tokenizer.json");

async function start(path) {
  const tokenizer = await startTokenizer(path);
  onTestFinished(() => tokenizer.close());
  return tokenizer;
}

function edited(edit) {
  const path = join(temporaryFolder(), "tokenizer.json");
  writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(DEMO_TOKENIZER, "utf8")), ...edit }));
  return path;
}

test.each([DEMO_TOKENIZER, undefined])(
  "any text, markers included, comes back from ordinary tokens (%#)",
  async (path) => {
    const tokenizer = await start(path);
    const part = fc.oneof(fc.string({ unit: "binary" }), fc.constantFrom(...tokenizer.markers.keys(), "\ufeff", "\0"));
    const roundTrip = async (text) => Buffer.concat((await tokenizer.encode([text])).map(tokenizer.bytesOf)).toString();
    await fc.assert(
      fc.asyncProperty(
        fc.array(part),
        async (parts) => expect(await roundTrip(parts.join(""))).toBe(parts.join("")) && true,
      ),
    );
    const long = "q7 zx".repeat(60_000);
    expect(await roundTrip(long)).toBe(long);
  },
);

test("a tokenizer.json with gpt-oss's control ids is served by the built-in encoding", async () => {
  const added_tokens = Object.entries(O200K_CONTROL_IDS).map(([name, id]) => ({
    id,
    content: `<|${name}|>`,
    special: true,
  }));
  expect(await (await start(edited({ added_tokens }))).encode(["commentary"])).toEqual([12606, 815]);
});

test("a tokenizer that is not byte-level is refused", async () => {
  await expect(start(edited({ decoder: { type: "Metaspace" } }))).rejects.toThrow(/not a byte-level BPE/);
});

test("wherever a text is cut into batches, its ids are those of the whole", async () => {
  const { encode, seam } = await loadCodec(undefined);
  const idsOf = (pieces) => pieces.flatMap((piece) => (typeof piece === "string" ? encode(piece) : piece));
  const awkward = [" ", "  ", "\n", "\r\n", "\t", "\u0085", "\u00a0", "\ufeff", "\u0301", "/", ".", "'s", "'", "//"];
  const part = fc.constantFrom(...awkward, "the", "The", "A", "1", "234", "漢字", "𝒜", "😀", "\ud83d");
  const piece = fc.oneof(
    fc.array(part, { maxLength: 60, size: "max" }).map((parts) => parts.join("")),
    fc.constant(O200K_CONTROL_IDS.end),
  );
  expect([...batchPieces(["one two\nthree", 7], seam, 2)]).toEqual([["one"], [" two\n"], ["three"], [7]]);
  fc.assert(
    fc.property(fc.array(piece), fc.integer({ min: 1, max: 8 }), (pieces, size) => {
      expect([...batchPieces(pieces, seam, size)].flatMap(idsOf)).toEqual(idsOf(pieces));
    }),
  );
});

test.each([
  ["one text", ["Some words. ".repeat(20_000)]],
  ["many texts", Array(20_000).fill("Some words. ")],
])("a short prompt does not wait for the end of a long one of %s", async (_, pieces) => {
  const tokenizer = await start();
  const [long, short] = [tokenizer.encode(pieces), tokenizer.encode(["Hi"])];
  expect(await Promise.race([long.then(() => "long"), short.then(() => "short")])).toBe("short");
});

test("many short texts are measured in a few round trips, and refused only if they do not fit", async () => {
  const tokenizer = await start();
  let trips = 0;
  const encode = (pieces) => {
    trips += 1;
    return tokenizer.encode(pieces);
  };
  const pieces = Array(10_000).fill("Some words."); // Three tokens each.
  expect(await encodeWithin({ encode }, pieces, 30_001)).toHaveLength(30_000);
  expect(trips).toBeLessThan(20);
  await expect(encodeWithin(tokenizer, pieces, 1000)).rejects.toThrow(/at least \d{4} tokens/);
});
