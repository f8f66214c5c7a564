/**
 * A server in a process of its own, in which every run is the example of docs/usage.md. It needs bundle.ts.
 * A prompt of more than 1,000 tokens is admitted and never answered.
 */
import { setImmediate } from "node:timers/promises";
import { createLog } from "../../../src/runtime/assemble.ts";
import { lineTokenizer, WORKED } from "../models/line-tokenizer.ts";
import { serveEngine } from "../server.ts";
import { PRICE } from "../store/rounds.ts";

const tokenizer = lineTokenizer();
const outputs = WORKED.rounds.map(({ output }) => tokenizer.idsOf(output));
const engine = {
  contextTokens: 4096,
  async *generate({ prompt, maxTokens }) {
    const round = prompt.length === 80 ? 0 : 1;
    yield { type: "admitted", cachedTokens: Math.min(WORKED.rounds[round].cached, prompt.length) };
    await (prompt.length > 1000 ? new Promise(() => {}) : setImmediate());
    yield { type: "tokens", ids: outputs[round].slice(0, maxTokens) };
  },
  close: async () => {},
};
const session = { call: () => setImmediate({ output: WORKED.result, failed: false }), close: async () => {} };
const python = { open: () => session, close: async () => {} };

const log = createLog(process.argv[3] ?? "silent");
const options = { ...JSON.parse(process.argv[4] ?? "{}"), dataDir: process.argv[2] };
const { server } = await serveEngine({ ...options, engine, tokenizer, python, log, prices: () => PRICE });
process.on("disconnect", () => process.exit());
process.send(server.url);
