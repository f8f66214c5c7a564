import { expect, test } from "vitest";
import { startRun } from "../../src/api/run/start-run.ts";
import { NO_CONVERSATION } from "../../src/model/conversation.ts";
import { serveScript } from "../support/scripted.ts";
import { entriesOf } from "../support/store/ledger.ts";

const REQUEST = {
  source: { kind: "conversation", conversation: { ...NO_CONVERSATION, turns: [{ kind: "user", text: "Hi" }] } },
  sampling: { temperature: 1, topP: 1, topK: 0 },
};

test.each(["is read", "has been cancelled"])(
  "an encoder that keeps throwing while its run %s leaves the round billed and its place free",
  async (state) => {
    const script = [{ output: "<|channel|>final<|message|>One two", after: "stall" }];
    const { services } = await serveScript(script, { limits: { runs: 1 } });
    const start = (id, encode, signal) => {
      const order = { id, api: "chat", fields: {}, model: services.models[0], request: REQUEST, signals: [signal] };
      return startRun(services.forKey(null), { ...order, encoder: { encode } });
    };
    const hangUp = new AbortController();
    const seen = [];
    function encode({ type }) {
      seen.push(type);
      if (seen.includes("text")) throw new Error(`no frame for ${type}`);
      return type === "promptAdmitted" ? [type] : [];
    }

    const { frames } = await start("first", encode, hangUp.signal);
    await frames.next();
    if (state === "has been cancelled") hangUp.abort();
    await expect(frames.next()).rejects.toThrow("no frame for text");

    expect(seen.at(-1)).toBe("runEnd");
    expect(await entriesOf(services)).toMatchObject([{ outcome: "cancelled", output_tokens: 5 }]);
    await expect(start("second", () => [])).resolves.toHaveProperty("frames");
  },
);
