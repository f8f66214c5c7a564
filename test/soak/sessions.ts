/** Long sessions in a context of 4,096 tokens: what they store, and what a late turn costs beside an early one. */
import assert from "node:assert/strict";
import { withKeyedServer } from "./keyed-server.ts";

const question = (turn) => ({
  role: "user",
  content: `Question ${turn}: ${"what does the river run past? ".repeat(8)}`,
});
const COMPACTS = { context_management: [{ type: "compaction", compact_threshold: 2000 }] };
const TRUNCATES = { truncation: "auto" };

/** Each gives the fields that carry the history. `history` has no ids, as a client that keeps only the text sends it. */
const SESSIONS = {
  "conversation, compacted": ({ conversation }) => ({ conversation, ...COMPACTS }),
  "previous_response_id, compacted": ({ previous }) => ({ previous_response_id: previous, ...COMPACTS }),
  "conversation, truncated": ({ conversation }) => ({ conversation, ...TRUNCATES }),
  "previous_response_id, truncated": ({ previous }) => ({ previous_response_id: previous, ...TRUNCATES }),
  "sent again, truncated": ({ history }) => ({ input: history, ...TRUNCATES }),
};

async function play(server, send, carry, turns) {
  const call = async (path, body) => {
    const { status, text } = await send(path, body);
    assert.equal(status, 200, text);
    return JSON.parse(text);
  };
  const state = { conversation: (await call("conversations", {})).id, history: [] };
  const tenths = [await server.usage()];
  for (let turn = 1; turn <= turns; turn += 1) {
    state.history.push(question(turn));
    const { id, output } = await call("responses", { input: [question(turn)], ...carry(state) });
    state.history.push({ role: "assistant", content: output.at(-1).content[0].text });
    state.previous = id;
    if (turn % (turns / 10) === 0)
      tenths.push({ ...(await server.usage()), bytes: (await call("storage")).used_bytes });
  }
  const turnMs = (tenth) => (tenths[tenth].processorMs - tenths[tenth - 1].processorMs) / (turns / 10);
  const figures = {
    "stored kB": tenths[10].bytes / 1024,
    "storage, times": tenths[10].bytes / tenths[1].bytes,
    "processor ms a turn, 2nd tenth": turnMs(2),
    "last tenth": turnMs(10),
  };
  return Object.fromEntries(Object.entries(figures).map(([name, figure]) => [name, Number(figure.toFixed(1))]));
}

export const soakSessions = ({ turns }) =>
  withKeyedServer(async (server, newKey) => {
    const rows = {};
    for (const [name, carry] of Object.entries(SESSIONS)) rows[name] = await play(server, await newKey(), carry, turns);
    return rows;
  });
