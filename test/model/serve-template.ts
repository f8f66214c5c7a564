import { TemplateFormat } from "../../src/model/formats/template/template-format.ts";
import { lastingGrammars, serveScript } from "../support/scripted.ts";

const turn = (body) => `<|in|>{{ m.role }}:${body}<|out|>\n`;
export const PLAIN = `{% for m in messages %}${turn("{{ m.content }}")}{% endfor %}<|in|>assistant:`;
export const WITH_TOOLS =
  "{% if tools %}<|in|>use <tool_call>:{% for t in tools %}{{ t.function.name }};{% endfor %}<|out|>\n{% endif %}" +
  `{% for m in messages %}${turn("{{ m.content }}{% for c in m.tool_calls or [] %}<tool_call>{{ c.function | tojson }}</tool_call>{% endfor %}")}{% endfor %}<|in|>assistant:`;

/** Every byte is a token. Control tokens follow, and are spelt ‹name›. */
function byteTokenizer(tagsAreTokens) {
  const names = ["<|in|>", "<|out|>", ...(tagsAreTokens ? ["<think>", "</think>", "<tool_call>", "</tool_call>"] : [])];
  const markers = new Map(names.map((name, at) => [name, 256 + at]));
  return {
    markers,
    size: 256 + names.length,
    encode: async (pieces) => pieces.flatMap((piece) => (typeof piece === "string" ? [...Buffer.from(piece)] : piece)),
    bytesOf: (id) => (id < 256 ? Uint8Array.of(id) : undefined),
    idsOf: (text) => text.split(/(<[|/\w]+>)/).flatMap((part) => markers.get(part) ?? [...Buffer.from(part)]),
    spell: (ids) =>
      ids.map((id) => (id < 256 ? String.fromCharCode(id) : `‹${names[id - 256].replace(/[<|>]/g, "")}›`)).join(""),
  };
}

/** A matcher is slow to start, so each of the two vocabularies has one for all of a worker's tests. */
const MATCHERS = new Map(
  [true, false].map((tagsAreTokens) => [tagsAreTokens, lastingGrammars(byteTokenizer(tagsAreTokens))]),
);

export async function serveTemplate(chatTemplate, script, { tagsAreTokens = true, stated, ...options } = {}) {
  const tokenizer = byteTokenizer(tagsAreTokens);
  const source = { chatTemplate, templateTokens: { eos_token: "<|out|>" }, endIds: [], stated };
  const format = new TemplateFormat(source, tokenizer);
  const served = await serveScript(script, {
    tokenizer,
    format,
    grammars: MATCHERS.get(tagsAreTokens),
    idsOf: tokenizer.idsOf,
    ...options,
  });
  return { ...served, format, prompts: () => served.engine.generations.map(({ prompt }) => tokenizer.spell(prompt)) };
}
