/** Real providers' replies, which are not ours to ship. They are replayed wherever a copy is at hand. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { DONE, finishes, reports, says, serveUpstream } from "../../support/servers/chat-upstream.ts";
import { sendJson } from "../../support/servers/loopback.ts";

const folder = process.env.TEST_RECORDINGS;

const readRows = () =>
  readFileSync(join(folder, "provider-cassettes.jsonl"), "utf8").trim().split("\n").map(JSON.parse);

const replay = ({ sse, json, status }) => [
  (response) =>
    sse
      ? response.writeHead(200, { "content-type": "text/event-stream" }).write(sse)
      : sendJson(response, json, status),
];

/** What the recording holds, read without any of the runtime's code. */
function summarize({ sse, json }) {
  const chunks = sse ? [...sse.matchAll(/^data: (\{.*)$/gm)].map(([, data]) => JSON.parse(data)) : [json];
  const deltas = chunks.flatMap(({ choices = [] }) => choices.map(({ delta, message }) => delta ?? message));
  const gather = (pick) => deltas.map((delta) => pick(delta) ?? "").join("");
  const content = gather((delta) => delta.content);
  const pieces = deltas.flatMap((delta) => delta.tool_calls ?? []);
  const tagged = /<reasoning>(.*?)<\/reasoning>/gs;
  const inline = [...content.matchAll(tagged)].map(([, text]) => text).join("");
  return {
    isRefused: chunks.some(({ error }) => error),
    usage: chunks.map((chunk) => chunk.usage ?? chunk.x_groq?.usage).findLast(Boolean),
    answer: content.replace(tagged, ""),
    reasoning: gather((delta) => delta.reasoning ?? delta.reasoning_content) + inline,
    call: pieces.map(({ function: { name, arguments: text } }) => (name ?? "") + (text ?? "")).join(""),
  };
}

describe.runIf(folder)("recorded providers (needs TEST_RECORDINGS)", async () => {
  if (!folder) return test("are replayed", () => expect.unreachable());
  const servers = { streamed: await serveUpstream(), whole: await serveUpstream({ chat: { stream: false } }) };
  const rows = readRows();

  test("are all there, and four are refusals of the model's output", () => {
    expect([rows.length, rows.filter((row) => summarize(row).isRefused).length]).toEqual([119, 4]);
  });

  test.each(rows.map((row, index) => [index, new URL(row.url).host, row]))("%i, from %s", async (index, _, row) => {
    const { upstream, chat } = row.request.stream ? servers.streamed : servers.whole;
    const { isRefused } = summarize(row);
    // The recording's next exchange is the model's second try.
    const last = isRefused ? rows[index + 1] : row;
    const expected = summarize(last);
    upstream.plays(...(isRefused ? [replay(row)] : []), replay(last), [
      says("One too many"),
      finishes(),
      reports(1, 1),
      DONE,
    ]);

    const { model: _model, stream: _stream, stream_options: _options, ...request } = row.request;
    const { choices, usage, round_details } = await chat(request);
    const { content, reasoning, tool_calls = [] } = choices[0].message;
    expect({
      answer: content ?? "",
      reasoning: isRefused ? reasoning.slice(-expected.reasoning.length) : (reasoning ?? ""),
      call: tool_calls.map((call) => call.function.name + call.function.arguments).join(""),
    }).toEqual({ answer: expected.answer, reasoning: expected.reasoning, call: expected.call });

    expect(round_details.map(({ repairs }) => repairs)).toEqual(isRefused ? [["rejected_output"], []] : [[]]);
    if (isRefused) expect(usage.rounds[0].output_tokens).toBeGreaterThan(0);
    const { prompt_tokens, completion_tokens, prompt_tokens_details, completion_tokens_details } = expected.usage ?? {};
    expect(usage.rounds.at(-1)).toMatchObject(
      expected.usage === undefined
        ? { source: "retokenized" }
        : {
            ...{ source: "upstream", input_tokens: prompt_tokens, output_tokens: completion_tokens },
            cached_tokens: prompt_tokens_details?.cached_tokens ?? null,
            reasoning_tokens: completion_tokens_details?.reasoning_tokens ?? null,
          },
    );
  });
});
