/**
 * What a loud key can do within the limits. Each case makes its requests, which `connections` clients then send in a
 * loop. `quiet` says what the quiet key asks for meanwhile.
 */
import { MAX_ITEMS, MAX_TOOLS } from "../../src/api/run/decode/fields.ts";
import { prepare } from "./client.ts";

const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));
const MB = 2 ** 20;
/** With the rest of a body, just under `limits.bodyMb`. */
const MOST_TEXT = 15 * MB;
/** `demo`'s stop tokens. */
const NEVER_STOPS = { 5: -100, 6: -100, 7: -100 };

export const QUESTION = "What is 7351 * 482?";
export const PYTHON = { type: "code_interpreter", container: { type: "auto" } };

const prose = (characters) => "".padEnd(characters, "The river runs past the old mill. ");
const respond = (body) => prepare("/v1/responses", { input: QUESTION, max_output_tokens: 16, ...body });
const chat = (messages, rest) => prepare("/v1/chat/completions", { messages, max_tokens: 16, ...rest });
const message = (messages, route = "") => prepare(`/v1/messages${route}`, { messages, max_tokens: 16 });
const complete = (body) => prepare("/v1/completions", { max_tokens: 16, ...body });
const user = (content) => [{ role: "user", content }];
const turns = (count, content) => times(count, (at) => ({ role: (count - at) % 2 ? "user" : "assistant", content }));
const objectWith = (count, make) => ({
  type: "object",
  properties: Object.fromEntries(times(count, (at) => [`p${at}`, make(at)])),
});
const format = (schema) => respond({ text: { format: { type: "json_schema", name: "n", strict: true, schema } } });
const tool = (name, parameters) => ({ type: "function", name, parameters });

export const ORDINARY = { connections: 4, requests: () => [respond({ max_output_tokens: 64, stream: true })] };

const SINGLE_LOADS = {
  conversation: {
    connections: 12,
    /** It is filled until the server refuses more. */
    async requests(send) {
      const { id } = JSON.parse((await send(prepare("/v1/conversations", {}))).text);
      for (let count = 0; count < 60; count += 1) {
        const items = times(20, (at) => ({ role: "user", content: `${count} ${at} ${prose(MB / 20)}` }));
        if ((await send(prepare(`/v1/conversations/${id}/items`, { items }))).status !== 200) break;
      }
      return [respond({ conversation: id, truncation: "auto" }), respond({ conversation: id })];
    },
  },
  word: {
    connections: 3,
    requests: () => [
      ...[2 * MB, MOST_TEXT].map((size) => chat(user("a".repeat(size)))),
      ...[MB / 2, MOST_TEXT].map((size) => message(user("a".repeat(size)), "/count_tokens")),
    ],
  },
  items: {
    connections: 3,
    requests() {
      const many = turns(MAX_ITEMS, prose(MOST_TEXT / MAX_ITEMS - 40));
      const loop = times(MAX_ITEMS / 2, (at) => [
        { role: "assistant", content: [{ type: "tool_use", id: `c${at}`, name: "f", input: {} }] },
        { role: "user", content: [{ type: "tool_result", tool_use_id: `c${at}` }] },
      ]).flat();
      return [
        message(loop),
        respond({ input: many, truncation: "auto" }),
        chat(many),
        message(many),
        message(many, "/count_tokens"),
      ];
    },
  },
  values: {
    connections: 3,
    requests: () => [
      chat(user(times(400_000, () => ({ type: "text", text: "a" })))),
      chat(user(times(19_000, () => ({ type: "text", text: "a" })))),
      complete({ prompt: Array(MOST_TEXT / 2).fill(9) }),
      complete({ prompt: times(7, () => Array(999_000).fill(9)) }),
      complete({ prompt: Array(299_000).fill(9) }),
      respond({
        input: times(30, (at) => ({ role: "user", content: "a", own: objectWith(19_000, () => at).properties })),
      }),
      respond({ instructions: '"'.repeat(MOST_TEXT / 2) }),
      respond({ metadata: Object.fromEntries(times(900_000, (at) => [at.toString(36), "a"])) }),
      respond({ metadata: Object.fromEntries(times(19_000, (at) => [`k${at}`, "a"])) }),
      respond({ instructions: "\n".repeat(MOST_TEXT / 2) }),
      ...[1e6, MOST_TEXT / 2].map((size) => respond({ tools: [{ ...tool("f"), description: "\n".repeat(size) }] })),
    ],
  },
  tools: {
    connections: 3,
    requests: () => [
      respond({
        tools: times(MAX_TOOLS, (at) =>
          tool(
            `f${at}`,
            objectWith(4, () => ({ type: "string" })),
          ),
        ),
      }),
      respond({
        tools: times(1950, (at) =>
          tool(
            `f${at}`,
            objectWith(1, () => ({ type: "string" })),
          ),
        ),
      }),
      respond({
        tools: [
          tool(
            "f",
            objectWith(400_000, () => ({ type: "string" })),
          ),
        ],
      }),
      respond({
        tools: [
          tool(
            "f",
            objectWith(5900, () => ({})),
          ),
        ],
      }),
    ],
  },
  schema: {
    connections: 3,
    quiet: "schema",
    requests: () =>
      times(8, (seed) => format(objectWith(180, (at) => ({ type: "string", pattern: `^${seed}-${at}\\p{L}+$` })))),
  },
  generations: {
    connections: 16,
    requests: () => [complete({ prompt: QUESTION, max_tokens: 8000, logit_bias: NEVER_STOPS, stream: true })],
  },
  sandboxes: {
    connections: 16,
    quiet: "python",
    requests: () => [respond({ tools: [PYTHON], max_output_tokens: 200 })],
  },
  storage: {
    connections: 3,
    requests: () =>
      times(8, (seed) =>
        prepare("/v1/conversations", {
          items: times(20, (at) => ({ role: "user", content: `${seed} ${at} ${prose(MOST_TEXT / 20)}` })),
        }),
      ),
  },
  files: {
    connections: 3,
    requests() {
      const naming = (item) => times(2000, (at) => ({ type: "input_file", file_id: `file-${item}-${at}` }));
      return [prepare("/v1/conversations", { items: times(20, (item) => ({ role: "user", content: naming(item) })) })];
    },
  },
  logit_bias: {
    connections: 4,
    requests: () => [
      respond({ max_output_tokens: 64, logit_bias: Object.fromEntries(times(1536, (id) => [id, 0.5])) }),
    ],
  },
};

/** Each of these stays in memory for as long as it generates. */
function prepareLingering() {
  const endless = { max_output_tokens: 4000, logit_bias: NEVER_STOPS, truncation: "auto" };
  const hollow = times(30, () => ({ role: "user", content: "a", own: Array(59_000).fill({}) }));
  const longHistory = turns(1001, prose(MOST_TEXT / 1001));
  return [hollow, longHistory].flatMap((input) =>
    [{ stream: true }, { background: true }].map((mode) => respond({ ...endless, ...mode, input })),
  );
}

export const LOADS = {
  ...SINGLE_LOADS,
  everything: {
    connections: 64,
    async requests(send) {
      const all = prepareLingering();
      for (const { requests } of Object.values(SINGLE_LOADS)) all.push(...(await requests(send)).slice(0, 4));
      return all;
    },
  },
};
