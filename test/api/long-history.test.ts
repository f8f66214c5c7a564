import { expect, test } from "vitest";
import { startChat } from "../../src/api/chat/chat.ts";
import { answers, serveScript } from "../support/scripted.ts";

test("other work gets a turn between validating a long history and rendering it", async () => {
  const { services } = await serveScript([answers("ok")]);
  const steps = new Set();
  const last = {
    role: "user",
    get content() {
      if (steps.size === 0) setImmediate(() => steps.add("other work"));
      steps.add("validated");
      return "Hi";
    },
  };
  const { format } = services.models[0];
  const begin = format.begin.bind(format);
  format.begin = (conversation) => steps.add("rendered") && begin(conversation);

  const messages = [...Array(300).fill({ role: "user", content: "Hi" }), last];
  const exchange = await startChat(services.forKey(null), { messages }, new AbortController().signal);
  await exchange.fold();
  expect([...steps]).toEqual(["validated", "other work", "rendered"]);
});
