import { expect, onTestFinished, test, vi } from "vitest";
import { REQUEST } from "../../src/api/chat/request.ts";
import { answers, serveScript } from "../support/scripted.ts";

test("the event loop turns between validating a long history and rendering it", async () => {
  const { chat, backend } = await serveScript([answers("ok")]);
  const { format } = backend.agent.parts.model;
  const steps = [];
  const [parse, begin] = [REQUEST.safeParse, format.begin.bind(format)];
  const spy = vi.spyOn(REQUEST, "safeParse").mockImplementation((...given) => {
    steps.push("validated");
    setTimeout(() => steps.push("timer"), 1);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2); // So that the timer is due.
    return parse(...given);
  });
  onTestFinished(() => spy.mockRestore());
  format.begin = (conversation) => steps.push("rendered") && begin(conversation);

  await chat({ messages: Array(300).fill({ role: "user", content: "Hi" }) });
  expect(steps).toEqual(["validated", "timer", "rendered"]);
});
