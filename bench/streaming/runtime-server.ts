/** The product's server, with its tokenizer thread, database and log, around an instant engine. */
import "../../src/index.ts"; // So that the memory has every module that `runtime serve` loads.
import { limitHeapGrowth } from "../../src/cli/heap.ts";
import { startTokenizer } from "../../src/model/tokenizer/tokenizer.ts";
import { createLog } from "../../src/runtime/assemble.ts";
import { startTracing } from "../../src/runtime/start-tracing.ts";
import { serveEngine } from "../../test/support/server.ts";
import { answerParent } from "./child.ts";
import { Steps } from "./steps.ts";

limitHeapGrowth(); // As `runtime serve` does.
const tokenizer = await startTokenizer();
const [channel, message, stop] = ["<|channel|>", "<|message|>", "<|return|>"].map((it) => tokenizer.markers.get(it));
const header = await tokenizer.encode([channel, "final", message]);
const words = await tokenizer.encode([" The river runs past the old mill, and the children play in the sun."]);
const steps = new Steps();

/** It answers with exactly as many tokens as it is allowed. */
const engine = {
  // Large enough to admit a megabyte, which is more work than to refuse it.
  contextTokens: 2 ** 21,
  async *generate({ maxTokens }, signal) {
    yield { type: "admitted", cachedTokens: 0 };
    for (let at = 0; at < maxTokens && !signal.aborted; at += 1) {
      await steps.next();
      yield { type: "tokens", ids: [at === maxTokens - 1 ? stop : (header[at] ?? words[at % words.length])] };
    }
  },
  close: async () => {},
};

const { server, services } = await serveEngine({
  engine,
  tokenizer,
  dataDir: "data",
  log: createLog("info"),
  bodyMb: 16,
});
services.tracer = await startTracing(services.log);
const { signer } = services;
answerParent(server.url, {
  restart: (stepMs) => steps.restart(stepMs),
  setSigning(isOn) {
    services.signer = isOn ? signer : { sign: () => undefined };
  },
});
