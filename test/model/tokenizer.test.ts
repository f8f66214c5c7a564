import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { O200K_CONTROL_IDS } from "../../harmony/tokens.ts";
import { batchPieces } from "../../src/model/tokenizer/batches.ts";
import { loadCodec } from "../../src/model/tokenizer/codec.ts";
import { countTokens, encodeWithin, startTokenizer, tokenizerForCaller } from "../../src/model/tokenizer/tokenizer.ts";
import { DEMO, temporaryFolder } from "../support/files.ts";
import { slowTest } from "../support/slow.ts";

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

test("a tokenizer whose words may span a space is never cut", async () => {
  expect((await loadCodec(DEMO_TOKENIZER)).seam).toBeUndefined();
});

test.each(["GPT-2", "o200k"])("wherever a text is cut, its ids are those of the whole: %s's words", async (kind) => {
  const path = kind === "o200k" ? undefined : edited({ pre_tokenizer: { type: "ByteLevel", add_prefix_space: false } });
  const { encode, seam } = await loadCodec(path);
  const idsOf = (pieces) => pieces.flatMap((piece) => (typeof piece === "string" ? encode(piece) : piece));
  const awkward = [
    " ",
    "  ",
    "\n",
    "\r\n",
    "\t",
    "\u0085",
    "\u00a0",
    "\ufeff",
    "\u0301",
    "/",
    ".",
    "'s",
    "'",
    "//",
    ",",
    '"',
    "。",
  ];
  const part = fc.constantFrom(...awkward, "the", "The", "A", "1", "234", "漢字", "𝒜", "😀", "\ud83d");
  const piece = fc.oneof(
    fc.array(part, { maxLength: 60, size: "max" }).map((parts) => parts.join("")),
    fc.constant(O200K_CONTROL_IDS.end),
  );
  expect([...batchPieces(["one two", 7], seam, 2)]).toEqual([["one"], [" two"], [7]]);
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

slowTest("a long word has the reference's ids, and does not hold another key's prompt", async () => {
  const tokenizer = await start();
  const word = "ab".repeat(40_000);
  const long = tokenizerForCaller(tokenizer, { key: "loud" }).encode(["Hi ", word]);
  const short = tokenizerForCaller(tokenizer, { key: "quiet" }).encode(["Hi"]);
  expect(await Promise.race([long.then(() => "long"), short.then(() => "short")])).toBe("short");
  // Equal pairs merge from the left, up to "abab", the longest token of that kind.
  expect((await long).slice(2)).toEqual(Array(20_000).fill((await tokenizer.encode(["abab"]))[0]));
});

test.each([
  ["prose", "Some words. "],
  ["one word", "q"],
])("15 MB of %s is read only until the context is passed", async (_, unit) => {
  const tokenizer = await start();
  let characters = 0;
  const encode = (pieces) => {
    characters += pieces.join("").length;
    return tokenizer.encode(pieces);
  };
  const text = unit.repeat(15e6 / unit.length);
  await expect(encodeWithin({ ...tokenizer, encode }, [text], 4096)).rejects.toThrow(/at least \d{4} tokens/);
  expect(characters).toBeLessThan(40_000);
});

test("a hang-up ends the work on a prompt, and not the counting that a bill needs", async () => {
  const hangUp = new AbortController();
  const tokenizer = tokenizerForCaller(await start(DEMO_TOKENIZER), { key: "a", signal: hangUp.signal });
  const counting = countTokens(tokenizer, ["q".repeat(2 ** 20)]);
  hangUp.abort();
  await expect(counting).rejects.toThrow("cancelled");
  expect(await tokenizer.encode(["q"])).toHaveLength(1);
  await expect(tokenizer.encode(["q".repeat(2 ** 20 + 1)])).rejects.toThrow("over 1048576 characters");
});
