import { expect, test } from "vitest";
import { PYTHON } from "../support/scripted.ts";
import { callsFunction, DONE, finishes, reports, says, serveUpstream } from "../support/servers/chat-upstream.ts";
import { connectApi } from "./api.ts";

const served = await serveUpstream();

test("behind a chat upstream, which is sent the whole history each round, the record has the question once", async () => {
  const calling = (code) => [
    callsFunction("python", JSON.stringify({ code })),
    finishes("tool_calls"),
    reports(90, 9),
    DONE,
  ];
  served.upstream.plays(calling("1"), calling("2"), [says("Done."), finishes(), reports(120, 5, 64, 2), DONE]);
  const { id } = await served.ask({ input: "Count the otters.", tools: [PYTHON] });
  const { rounds } = await connectApi(served).get(`runs/${id}`);
  expect(rounds.map(({ text }) => text.exact)).toEqual([false, false, false]);
  expect(JSON.stringify(rounds).match(/Count the otters/g)).toHaveLength(1);
  // At 300,000 a token. A provider does not count its output by channel.
  expect(rounds[2].parts).toMatchObject({
    analysis: { count: 2, pico_usd: "600000" },
    other_output: { count: 3, pico_usd: "900000" },
  });
});
