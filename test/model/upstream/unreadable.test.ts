import { expect, test } from "vitest";
import { DONE, figures, says, serveUpstream } from "../../support/servers/chat-upstream.ts";
import { sendJson } from "../../support/servers/loopback.ts";
import { as, keyFor } from "../../support/store/keys.ts";

const { upstream, services, chat, entries } = await serveUpstream();

/** The error of one request, how often the upstream was asked, and the entries that it left. */
async function failureOf(...steps) {
  upstream.plays(steps);
  const before = (await entries()).length;
  const { message } = await chat().catch((error) => error);
  return { message, requests: upstream.requests.length, entries: (await entries()).slice(before) };
}

const UNKNOWN = { source: "unknown", input_tokens: null };
test.each([
  ["is no JSON", "{oops", UNKNOWN],
  ["is a whole reply, and no stream", (response) => sendJson(response, { choices: [] }), UNKNOWN],
  [
    "has legible usage",
    { choices: [{ delta: { content: 7 } }], usage: figures(10, 5) },
    { source: "upstream", input_tokens: 10, output_tokens: 5 },
  ],
])("a first chunk that cannot be read, and %s, is a failed round", async (_, step, entry) => {
  expect(await failureOf(step)).toMatchObject({ requests: 1, entries: [{ outcome: "failed", ...entry }] });
});

test("a stream that Groq stops early is no finished answer", async () => {
  expect(await failureOf(says("One two"), { choices: [], x_groq: { error: "over_capacity" } }, DONE)).toMatchObject({
    message: expect.stringContaining("over_capacity"),
    entries: [{ outcome: "failed", output_tokens: 2 }],
  });
});

test("a refusal in a stream of Cerebras goes by its status, and is not sent again", async () => {
  const error = { message: "Please reduce the length", code: "context_length_exceeded" };
  expect(await failureOf({ error, status_code: 400 })).toEqual({
    message: expect.stringMatching(/^400 .*reduce the length/),
    requests: 1,
    entries: [],
  });
});

// Last, since a server that has a key takes no request without one.
test("an unknown round counts as a request a minute", async () => {
  upstream.plays(["{oops"]);
  const key = as(await keyFor(services, "ada", { requests_per_minute: 1 }));
  await expect(chat({}, key)).rejects.toThrow("not Chat Completions");
  await expect(chat({}, key)).rejects.toMatchObject({ status: 429 });
});
