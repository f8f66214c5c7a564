import fc from "fast-check";
import { expect, test } from "vitest";
import { truncateOutput } from "../../src/agent/output-budget.ts";
import { ids, tokenizer } from "../support/models/o200k.ts";
import { answers, PYTHON, runsPython, serveScript } from "../support/scripted.ts";
import { entriesOf } from "../support/store/ledger.ts";

const NOTE = /\n\[\.\.\. (\d+) characters are left out here, to keep within \d+ tokens \.\.\.\]\n/;

test("an output is whole if it fits, and else its true start and end, within the budget", async () => {
  const words = fc.array(fc.constantFrom("otter ", "水獺", "🦦", "\n", "12345", "        "), {
    maxLength: 400,
    size: "max",
  });
  await fc.assert(
    fc.asyncProperty(words, async (parts) => {
      const output = parts.join("");
      const shown = await truncateOutput(tokenizer, output, 128);
      expect(ids(shown).length).toBeLessThanOrEqual(128);
      expect(shown === output).toBe(ids(output).length <= 128);
      if (shown === output) return;
      const [head, leftOut, tail] = shown.split(NOTE);
      expect([output.startsWith(head), output.endsWith(tail)]).toEqual([true, true]);
      expect(head.length + Number(leftOut) + tail.length).toBe(output.length);
    }),
  );
});

test("a flood is cut for the model, the client and the ledger alike", async () => {
  const options = { result: `${"otter ".repeat(1e6)}END`, limits: { toolOutputTokens: 200 } };
  const { ask, services, lastPrompt } = await serveScript([runsPython("flood()"), answers("ok")], options);
  const { output } = await ask({ tools: [PYTHON] });
  const { logs } = output[0].outputs[0];
  expect([NOTE.test(logs), logs.endsWith("END"), lastPrompt().includes(logs)]).toEqual([true, true, true]);
  const appended = ids(
    `<|start|>python to=assistant<|channel|>analysis<|message|>${logs}<|end|><|start|>assistant`,
  ).length;
  expect((await entriesOf(services)).map((entry) => entry.tool_output_tokens)).toEqual([0, appended]);
  expect(ids(logs).length).toBeGreaterThan(180);
});
