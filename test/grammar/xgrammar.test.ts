/** The library in this thread, where its memory can be seen. */

import { expect, test, vi } from "vitest";
import { loadMatchers, loadXgrammar } from "../../src/grammar/matcher/matchers.ts";
import { packVocabulary } from "../../src/grammar/matcher/thread.ts";
import { slowTest } from "../support/slow.ts";
import { object } from "./schemas.ts";
import { allowsBody, answering, encode, json, tiny } from "./support.ts";

const instantiate = vi.spyOn(WebAssembly, "instantiate");
const ask = await loadMatchers(await packVocabulary(tiny));
const { instance } = await instantiate.mock.results.at(-1).value;
const memory = Object.values(instance.exports).find((it) => it instanceof WebAssembly.Memory);

/** The memory starts out large and zeroed, so its size would hide a leak that its last written byte shows. */
const writtenBytes = () => 8 * new BigUint64Array(memory.buffer).findLastIndex((word) => word !== 0n);

slowTest("memory stays flat over many grammars and replies", async () => {
  const either = { anyOf: [{ type: "string", maxLength: 9 }, { const: "abc-abc-abc" }] };
  const serve = async (from, to) => {
    for (let at = from; at < to; at += 1) {
      await ask({ type: "open", guide: at, grammar: answering(json(object({ [at]: either }))) });
      const ids = encode(`‹channel›final‹message›{"${at}":"abc-abc-abc`);
      expect(await ask({ type: "advance", guide: at, ids })).toBeDefined();
      await ask({ type: "close", guide: at });
    }
    return writtenBytes();
  };
  const warm = await serve(100, 200);
  const later = await serve(200, 400);
  expect(later - warm).toBeLessThan(200_000);
});

const string = (more) => ({ type: "string", ...more });

test.each([
  [string({ pattern: "^.+$" }), '"a"b"'],
  [string({ maxLength: 5 }), '"a\tb"'],
  [string({ pattern: "^a+$", maxLength: 2 }), '"aaa"'],
  [string({ format: "date" }), '"2025-09-31"'],
  [{ type: "number", minimum: 0.5, maximum: 1.25 }, "0H5"],
  [{ type: "integer", multipleOf: 5 }, "7"],
  [{ allOf: [{ type: "integer" }, { minimum: 5 }] }, "1"],
])("under %j, xgrammar's own converter lets %j through, and ours does not", async (schema, text) => {
  const { Grammar, Testings } = await loadXgrammar();
  const theirs = await Grammar.fromJSONSchema(JSON.stringify(schema), true, -1);
  expect(await Testings.isGrammarAcceptString(theirs, text)).toBe(true);
  expect(await allowsBody(answering(json(schema)), text)).toBe(false);
});
