import { expect, test } from "vitest";
import { BrowserSession } from "../../../tools/browser/session.ts";
import { browses } from "../../support/research.ts";
import { answers, calls, serveScript } from "../../support/scripted.ts";

const SEALS = { url: "https://b.example/seals", title: "Seals ".repeat(15).trim(), snippet: "They bark." };
const hits = [{ url: "https://a.example/otters", title: "Otters", snippet: "They float." }, SEALS];
const hi = { role: "user", content: "Hi" };

test("a search of an earlier request can be cited in each API, and is not made again", async () => {
  let searches = 0;
  const search = async () => ({ hits: searches++ < 3 ? hits : [] });
  const browser = {
    canBeCited: true,
    open: (options) => new BrowserSession({ search }, async () => 0, options),
    close: async () => {},
  };
  const script = [browses("search", { query: "q" }), browses("open", { loc: 1 }), calls("functions.ok", "{}")];
  const { ask, chat, message, lastPrompt } = await serveScript(script, { tools: { browser } });
  const forResponses = { tools: [{ type: "web_search" }, { type: "function", name: "ok" }] };
  const forChat = { web_search_options: {}, tools: [{ type: "function", function: { name: "ok" } }] };
  const forMessages = { tools: [{ type: "web_search_20250305" }, { name: "ok", input_schema: {} }] };
  const [{ id, output }, { choices }, { content }] = [
    await ask(forResponses),
    await chat(forChat),
    await message(forMessages),
  ];

  // The second result is wrapped, and this is its last line. Cursor 1 is the same results, scrolled.
  const line = /L(\d+): [^\n]*They bark/.exec(lastPrompt())[1];
  script.splice(0, 3, answers(`Yes【0†L${line}】, yes【1†L${line}】, no【0†L0】`));
  const result = { type: "function_call_output", call_id: output.at(-1).call_id, output: "ok" };
  const [{ message: said }] = choices;
  const toolMessage = { role: "tool", tool_call_id: said.tool_calls[0].id, content: "ok" };
  const toolResult = { role: "user", content: [{ type: "tool_result", tool_use_id: content.at(-1).id }] };
  const stored = await ask({ ...forResponses, previous_response_id: id, input: [result] });
  const sentBack = await ask({ ...forResponses, input: [hi, ...output, result] });
  const chatted = await chat({ ...forChat, messages: [hi, said, toolMessage] });
  const messaged = await message({ ...forMessages, messages: [hi, { role: "assistant", content }, toolResult] });

  const cited = { url: SEALS.url, title: SEALS.title };
  expect([
    stored.output[0].content[0].annotations,
    sentBack.output[0].content[0].annotations,
    chatted.choices[0].message.annotations.map(({ url_citation }) => url_citation),
  ]).toMatchObject(Array(3).fill([cited, cited]));
  const quoted = { ...cited, cited_text: "They bark." };
  expect(messaged.content.flatMap(({ citations }) => citations ?? [])).toMatchObject([quoted, quoted]);
  expect([stored.output_text.endsWith("no【0†L0】"), searches]).toEqual([true, 3]);
});
