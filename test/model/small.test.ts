import { expect, onTestFinished, test } from "vitest";
import { createRuntime } from "../../src/index.ts";

test.runIf(process.env.TEST_DOWNLOADS)(
  "small holds a conversation (needs TEST_DOWNLOADS)",
  { timeout: 900_000 },
  async () => {
    const runtime = await createRuntime({ model: "small", tools: [] });
    onTestFinished(() => runtime.close());
    const input = [{ role: "user", content: "What is the capital of France?" }];
    const first = await runtime.respond({ input, temperature: 0, max_output_tokens: 100 });
    expect(first.output[0].content[0].text).toContain("Paris");
    // What transformers' apply_chat_template counts for this message.
    expect(first.usage.input_tokens).toBe(37);

    input.push(...first.output, { role: "user", content: "And what is the capital of Italy?" });
    const second = await runtime.respond({ input, temperature: 0, max_output_tokens: 100 });
    expect(second.output[0].content[0].text).toContain("Rome");
    expect(second.usage.input_tokens_details.cached_tokens).toBe(first.usage.context_tokens - 1);
  },
);
