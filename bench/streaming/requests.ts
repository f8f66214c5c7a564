/** A streamed request in each API, and the load generator's way of sending one. */
import { once } from "node:events";
import { request } from "node:http";

const turns = (texts) =>
  texts.map((content, index) => ({ role: (texts.length - index) % 2 === 1 ? "user" : "assistant", content }));

export const APIS = [
  {
    name: "Responses",
    path: "/v1/responses",
    bodyOf: (texts, tokens) => ({ input: turns(texts), max_output_tokens: tokens }),
  },
  {
    name: "Chat Completions",
    path: "/v1/chat/completions",
    bodyOf: (texts, tokens) => ({
      messages: turns(texts),
      max_tokens: tokens,
      stream_options: { include_usage: true },
    }),
  },
  {
    name: "Completions",
    path: "/v1/completions",
    bodyOf: (texts, tokens) => ({
      prompt: texts.join("\n"),
      max_tokens: tokens,
      stream_options: { include_usage: true },
    }),
  },
  {
    name: "Messages",
    path: "/v1/messages",
    bodyOf: (texts, tokens) => ({ messages: turns(texts), max_tokens: tokens }),
  },
];

/** It is serialized here, so that the time this takes is not measured. */
export const prepared = ({ path, bodyOf }, texts, tokens) => ({
  path,
  tokens,
  body: Buffer.from(JSON.stringify({ ...bodyOf(texts, tokens), stream: true })),
});

/** Resolves to the reply's stream once it has begun. */
export async function send({ url }, { path, body }) {
  const sent = request(url + path, { method: "POST", agent: false, headers: { "content-type": "application/json" } });
  const [reply] = await once(sent.end(body), "response");
  if (reply.statusCode !== 200) throw new Error(`${path} answered ${reply.statusCode}: ${await reply.toArray()}`);
  return reply;
}

/** A whole reply's frames. Throws unless its usage has all the tokens that were asked for. */
export async function framesOf(server, asked) {
  const text = (await (await send(server, asked)).setEncoding("utf8").toArray()).join("");
  const tokens = [...text.matchAll(/"(?:output|completion)_tokens":(\d+)/g)].at(-1)?.[1];
  if (Number(tokens) !== asked.tokens) throw new Error(`${asked.path} gave ${tokens} of ${asked.tokens} tokens.`);
  return text.split(/(?<=\n\n)/);
}
