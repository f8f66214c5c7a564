import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { StartTurns } from "../../../src/api/http/start-turns.ts";

function queue() {
  const [turns, begun] = [new StartTurns(), []];
  const send = (key, count) => {
    for (let at = 0; at < count; at += 1) void turns.run(key, () => new Promise(() => begun.push(key)));
  };
  async function pass(count, { arrivals, connection }) {
    for (let turn = 0; turn < count; turn += 1) {
      if (arrivals) turns.noteArrival(connection ?? {});
      await setImmediate();
    }
  }
  return { turns, send, pass, begun: () => begun.join("") };
}

test("a key's burst waits while requests arrive, and a key with few does not", async () => {
  const { send, pass, begun } = queue();
  send("a", 7);
  send("b", 6);
  await pass(10, { arrivals: true });
  send("q", 1);
  expect(begun()).toBe("aaaabbbbq");
  await pass(1, { arrivals: false });
  expect(begun()).toBe("aaaabbbbqa");
  await pass(4, { arrivals: false });
  expect(begun()).toBe("aaaabbbbqababa");
});

test("arrivals that never stop do not starve a key, and a request that failed no longer counts", async () => {
  const { turns, send, pass, begun } = queue();
  await expect(turns.run("a", () => Promise.reject(new Error("no")))).rejects.toThrow("no");
  send("a", 6);
  expect(begun()).toBe("aaaa");
  await pass(150, { arrivals: true });
  expect(begun()).toBe("aaaaa");
});

test("requests on a connection that is kept alive hold nobody back", async () => {
  const { send, pass, begun } = queue();
  send("a", 7);
  await pass(5, { arrivals: true, connection: {} });
  expect(begun()).toBe("aaaaaaa");
});
