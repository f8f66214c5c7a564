// Asks a question that takes a python call, and shows where the tokens went.
import { createRuntime } from "harmony-runtime";

const runtime = await createRuntime({ model: "demo" });
try {
  const { output, usage } = await runtime.respond({
    input: "What is 7351 * 482?",
    tools: [{ type: "code_interpreter" }],
  });
  for (const item of output) if (item.type === "message") console.log(item.content.map(({ text }) => text).join(""));
  console.table(usage?.rounds, ["input_tokens", "cached_tokens", "output_tokens", "tool", "cost_pico_usd"]);
} finally {
  await runtime.close();
}
