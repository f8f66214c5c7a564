// Gives the model a function of this program, which the runtime calls between two rounds.
import { createRuntime, defineFunction } from "harmony-runtime";
import { z } from "zod";

const stock = defineFunction({
  name: "stock",
  description: "How many of an article are in the warehouse.",
  parameters: z.object({ article: z.enum(["kayak", "paddle"]) }),
  run: ({ article }) => ({ article, count: 12 }),
});

const runtime = await createRuntime({ model: "demo" });
try {
  // `demo` knows no tool but python, so the call is forced.
  const { output } = await runtime.respond(
    { input: "Do we have any kayaks?", tool_choice: "required", temperature: 0, max_output_tokens: 300 },
    { functions: [stock] },
  );
  for (const item of output) if (item.type === "mcp_call") console.log(item.name, item.arguments, "->", item.output);
} finally {
  await runtime.close();
}
