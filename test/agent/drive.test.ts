import { expect, test } from "vitest";
import { NO_CONVERSATION } from "../../src/model/conversation.ts";
import { entriesOf } from "../support/ledger.ts";
import { serveScript } from "../support/scripted.ts";

const REQUEST = {
  source: { kind: "conversation", conversation: { ...NO_CONVERSATION, turns: [{ kind: "user", text: "Hi" }] } },
  sampling: { temperature: 1, topP: 1, topK: 0 },
};

test.each(["is read", "has been cancelled"])(
  "an encoder that keeps throwing while its run %s leaves the round billed and its place free",
  async (state) => {
    const script = [{ output: "<|channel|>final<|message|>One two", after: "stall" }];
    const { backend } = await serveScript(script, { limits: { runs: 1 } });
    const { agent } = backend;
    const open = (id) => agent.open(REQUEST, { id, api: "chat", key: null }, undefined);
    const hangUp = new AbortController();
    const seen = [];
    function encode({ type }) {
      seen.push(type);
      if (seen.includes("text")) throw new Error(`no frame for ${type}`);
      return type === "promptAdmitted" ? [type] : [];
    }

    const frames = agent.start(await open("first"), encode, [hangUp.signal]);
    await frames.next();
    if (state === "has been cancelled") hangUp.abort();
    await expect(frames.next()).rejects.toThrow("no frame for text");

    expect(seen.at(-1)).toBe("runEnd");
    expect(await entriesOf(backend)).toMatchObject([{ outcome: "cancelled", output_tokens: 5 }]);
    await agent.abandon(await open("second"));
  },
);
