// Starts the server inside this program, on a free port, and calls it over HTTP.
import { serve } from "harmony-runtime";

const server = await serve({ model: "demo", port: 0, logLevel: "warn" });
try {
  const reply = await fetch(`${server.url}/v1/chat/completions`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ messages: [{ role: "user", content: "What is 7351 * 482?" }], builtin_tools: ["python"] }),
  });
  console.log(JSON.stringify(await reply.json(), null, 2));
} finally {
  await server.close();
}
