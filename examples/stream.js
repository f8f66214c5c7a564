// Prints an answer as it is generated. A run that takes over a minute is cancelled, and still reports its usage.
import { createRuntime } from "harmony-runtime";

const runtime = await createRuntime({ model: "demo" });
try {
  for await (const event of runtime.stream({ input: "Who are you?" }, { signal: AbortSignal.timeout(60_000) })) {
    if (event.type === "response.output_text.delta") process.stdout.write(event.delta);
    if (event.type === "response.completed" || event.type === "response.incomplete" || event.type === "response.failed")
      console.log(`\n${event.response.status}, ${event.response.usage?.total_tokens} tokens`);
  }
} finally {
  await runtime.close();
}
