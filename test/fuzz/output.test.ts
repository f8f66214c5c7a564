/** What a model writes: Harmony, a chat template's tags, and citations. */
import fc from "fast-check";
import { expect, test } from "vitest";
import { HarmonyParser } from "../../harmony/parser.ts";
import { O200K_CONTROL_IDS } from "../../harmony/tokens.ts";
import { CitationScanner } from "../../src/agent/citations.ts";
import { NO_CONVERSATION } from "../../src/model/conversation.ts";
import { readCalls } from "../../src/model/formats/template/read-calls.ts";
import { TemplateReader } from "../../src/model/formats/template/template-reader.ts";
import { measureJson } from "../../src/parse-json.ts";
import { fold } from "../support/parsed.ts";
import { chunked, chunkSizes, splicedText, UNTIMED } from "./mutations.ts";

/** Makes a token of each chunk of bytes, so that one text can be spelt in any number of ways. */
function spelt(text, markers, sizes) {
  const vocabulary = [];
  const ids = text
    .split(new RegExp(`(${[...markers.keys()].join(" ").replaceAll("|", "\\|").replaceAll(" ", "|")})`))
    .flatMap((part) => markers.get(part) ?? chunked(Buffer.from(part), sizes).map((it) => vocabulary.push(it) - 1));
  return { ids, bytesOf: (id) => vocabulary[id] };
}

function expectEachCountedOnce(split, tokens) {
  expect(Math.min(...Object.values(split))).toBeGreaterThanOrEqual(0);
  expect(Object.values(split).reduce((sum, count) => sum + count)).toBe(tokens);
}

const CONTROLS = new Map([
  ...Object.entries(O200K_CONTROL_IDS).map(([name, id]) => [`<|${name}|>`, id]),
  ["<|reserved|>", 200100],
]);
const harmony = splicedText(
  [
    "<|channel|>analysis<|message|>Hm, 水獺.<|end|><|start|>assistant<|channel|>final<|message|>Four 🦦.<|return|>",
    '<|channel|>commentary to=functions.add <|constrain|>json<|message|>{"a":1}<|call|>',
    " to=python<|channel|>analysis code<|message|>1 + 1\n<|call|><|start|>python to=assistant<|message|>2<|end|>",
  ],
  [...CONTROLS.keys(), "assistant", "user", "analysis", "final", " to=", "python", " json", " ", "\n", "{", "🦦"],
);

test("Harmony reads the same however it is split into tokens, and counts each once", UNTIMED, () => {
  const starts = fc.constantFrom("role", "nothing", "final");
  fc.assert(
    fc.property(harmony, chunkSizes, starts, fc.boolean(), (text, sizes, after, isNatural) => {
      const read = (sizes) => {
        const { ids, bytesOf } = spelt(text, CONTROLS, sizes);
        const parser = new HarmonyParser({ controlIds: O200K_CONTROL_IDS, bytesOf }, after);
        const parsed = fold([...ids.flatMap((id) => parser.push(id)), ...parser.finish(isNatural)]);
        expectEachCountedOnce(parser.split, ids.length);
        return { parsed, split: parser.split };
      };
      const { parsed, split } = read([1]);
      expect(read(sizes).parsed).toEqual(parsed);
      // With a token for each byte, a channel has as many tokens as its text has bytes.
      for (const channel of ["analysis", "commentary", "final"]) {
        const texts = parsed.messages.filter((it) => it.channel === channel).map((it) => it.text);
        expect(split[channel]).toBe(Buffer.byteLength(texts.join("")));
      }
    }),
  );
});

const TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>"];
const STOP = 200000;
const TOOLS = { ...NO_CONVERSATION, builtins: ["python"], functions: [{ kind: "function", name: "add" }] };
const tagged = splicedText(
  [
    "<think>\na < é\n</think>\n\nSay 🦦 <think>.<|out|>",
    'Well.\n<tool_call>\n{"name": "add", "arguments": {"a": "\\"</tool_call>"}}\n</tool_call><|out|>',
    '<think></think><tool_call>{"arguments":{"code":"1"},"name":"python"}</tool_call>',
    '{"a": "<tool_call>"} \n',
  ],
  [...TAGS, "<|out|>", "<", "</", "<t", '"', "\\", " ", "\n", "\u3000", "{", "}", "🦦"],
);

test("a template's tags read the same as one token or many, and each token counts once", UNTIMED, () => {
  const conversations = fc.constantFrom(NO_CONVERSATION, TOOLS, { ...TOOLS, responseFormat: {} });
  const starts = fc.constantFrom("turn", "thought", "answer");
  fc.assert(
    fc.property(tagged, chunkSizes, fc.subarray(TAGS), conversations, starts, (text, sizes, tags, asked, within) => {
      const read = (sizes, tags) => {
        const markers = new Map(["<|out|>", ...tags].map((tag, at) => [tag, STOP + at]));
        const { ids, bytesOf } = spelt(text, markers, sizes);
        const reader = new TemplateReader({ markers, bytesOf }, [STOP], asked, within);
        const events = [];
        let pushed = 0;
        while (pushed < ids.length && !reader.isDone) events.push(...reader.push(ids[pushed++]));
        if (!reader.isDone) events.push(...reader.cut());
        expectEachCountedOnce(reader.split, pushed);
        return fold(events);
      };
      expect(read(sizes, tags)).toEqual(read([1], []));
    }),
  );
});

test("a call that is nested too deeply to write out again goes back to the model", () => {
  const body = `{"arguments":${"[".repeat(50_000)}${"]".repeat(50_000)},"name":"add"}`;
  expect(readCalls(body, TOOLS)).toBeUndefined();
});

test("citations are the same however the text is chunked, and keep all its text and scores", UNTIMED, () => {
  const cited = splicedText(
    ["Otters 🦦 float【3†L10-L12】 and【0†L1】【9†source】.", `【1†${"x ".repeat(40)}】【123456†L1–2】`],
    ["【", "】", "†", "1", "L", "-", "\n", "🦦", "【2†L3】"],
  );
  fc.assert(
    fc.property(cited, chunkSizes, (text, sizes) => {
      const read = (chunks, sourceOf) => {
        const scanner = new CitationScanner(sourceOf);
        const scanned = chunks.flatMap((delta, at) => scanner.scan({ type: "text", delta, logprobs: [at] }));
        const events = [...scanned, ...scanner.flush()];
        expect(events.flatMap((event) => event.logprobs)).toEqual([...chunks.keys()]);
        return events.map((event) => event.delta ?? `<${event.source}>`).join("");
      };
      const some = (...place) => (place[0] < 5 ? place : undefined);
      expect(read(chunked(text, sizes), some)).toBe(read(chunked(text, [Infinity]), some));
      expect(read(chunked(text, sizes), () => undefined)).toBe(text);
    }),
  );
});

test("JSON is measured as it would be built, whatever its strings hold", UNTIMED, () => {
  const sum = (parts) => parts.reduce((total, it) => total + it, 0);
  const measured = (value) => {
    if (typeof value !== "object" || value === null) return { depth: 0, parts: typeof value === "string" ? 1 : 0 };
    const inner = Object.values(value).map(measured);
    const keys = Array.isArray(value) ? 0 : inner.length;
    return {
      depth: 1 + Math.max(0, ...inner.map((it) => it.depth)),
      parts: 1 + keys + sum(inner.map((it) => it.parts)),
    };
  };
  const values = fc.jsonValue({ stringUnit: fc.constantFrom(...'\\"[]{}a') });
  fc.assert(fc.property(values, (value) => void expect(measureJson(JSON.stringify(value))).toEqual(measured(value))));
});
