import { expect, test } from "vitest";
import { z } from "zod";
import { FunctionsTool } from "../../tools/functions.ts";

test("a function that takes nothing may be called with nothing, as an MCP server's may", async () => {
  const session = new FunctionsTool([{ name: "now", parameters: z.object({}), run: () => "noon" }], 5).open();
  const result = await session.call({ name: "now", input: "" }, new AbortController().signal);
  expect(result).toEqual({ output: "noon", failed: false });
});
