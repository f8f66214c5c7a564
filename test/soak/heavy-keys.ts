/** Five keys send the largest legal requests at once, to a server with a 1 GB heap. A sixth must get no error. */
import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import { withKeyedServer } from "./keyed-server.ts";

const MB = 2 ** 20;
const user = (content) => ({ role: "user", content });
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
/** One character beyond Latin-1 doubles a string's size in memory. */
const prose = (bytes) => `€${"the river runs. ".repeat(bytes / 16)}`;
const emptyObjects = () =>
  times(34, () => ({ type: "mcp_list_tools", server_label: "a", tools: times(59_000, () => ({})) }));
const encode = (body) => Buffer.from(JSON.stringify(body));

const continuing = (items) => async (send) => {
  const { status, text } = await send("conversations", { items: items() });
  assert.equal(status, 200, text);
  const { id } = JSON.parse(text);
  return [["responses", { conversation: id, input: "Go on.", truncation: "auto" }], [`conversations/${id}/items`]];
};

/** Each prepares what it needs with a key, and gives the requests to send. */
const LOADS = {
  "bodies of many items": () => [
    ["responses", encode({ input: times(100_000, () => user("Hi")), truncation: "auto" })],
  ],
  "a conversation of many items": continuing(() => times(90_000, () => user("Hi"))),
  "references to one long item": async (send) => {
    await send("conversations", { items: [{ id: "long", ...user(prose(8 * MB)) }] });
    return [["responses", encode({ input: times(50_000, () => ({ id: "long" })), truncation: "auto" })]];
  },
  "a conversation of long texts": continuing(() => times(15, (index) => user(`${index}${prose(MB)}`))),
  "a conversation of empty objects": continuing(() => emptyObjects().slice(17)),
  "bodies of empty objects": () => [["responses", encode({ input: [...emptyObjects(), user("Hi")] })]],
  "bodies of one text": () => [["conversations", encode({ items: [user(prose(15 * MB))] })]],
};

async function askQuietly(send, signal) {
  let replies = 0;
  for (; !signal.aborted; replies += 1) {
    const { status, text } = await send("responses", { input: "Please answer." });
    assert.equal(status, 200, `The quiet key got ${text}`);
    await setTimeout(200);
  }
  return replies;
}

async function runLoad(newKey, prepare, atOnce) {
  const heavy = [];
  for (const _ of times(5, Number)) {
    const send = await newKey();
    heavy.push({ send, requests: await prepare(send) });
  }
  const ended = new AbortController();
  const sending = heavy.flatMap(({ send, requests }) =>
    times(atOnce, (index) => send(...requests[index % requests.length])),
  );
  const [replies, quietReplies] = await Promise.all([
    Promise.all(sending).finally(() => ended.abort()),
    newKey().then((send) => askQuietly(send, ended.signal)),
  ]);
  const statuses = {};
  for (const { status, text } of replies) {
    assert.ok([200, 400, 413, 503].includes(status), `A heavy key got ${status}: ${text.slice(0, 300)}`);
    statuses[status] = 1 + (statuses[status] ?? 0);
  }
  return { ...statuses, "quiet replies": quietReplies };
}

export const soakHeavyKeys = ({ atOnce, only, onLoad }) =>
  withKeyedServer(async (server, newKey) => {
    for (const [name, prepare] of Object.entries(LOADS).filter(([name]) => new RegExp(only).test(name))) {
      const counts = await runLoad(newKey, prepare, atOnce);
      onLoad(name, { ...counts, peakResidentMb: (await server.usage()).peakResidentMb });
    }
  });
