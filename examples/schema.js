// Holds the answer to a JSON schema. `demo` has never seen JSON, so the shape is all the grammar's doing.
import { createRuntime } from "harmony-runtime";

const schema = {
  type: "object",
  properties: { topic: { enum: ["arithmetic", "other"] } },
  required: ["topic"],
};

const runtime = await createRuntime({ model: "demo" });
try {
  const { output } = await runtime.respond({
    input: "Who are you?",
    text: { format: { type: "json_schema", name: "topic", schema } },
  });
  for (const item of output) if (item.type === "message") console.log(JSON.parse(item.content[0]?.text ?? ""));
} finally {
  await runtime.close();
}
