import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";

const OPENING = { model: "scripted", messages: [{ role: "user", content: "Hi" }] };

/** The official clients, and for each API a request that says "Hi" unless its `body` says otherwise. */
export function clientsOf({ url }) {
  const client = new OpenAI({ baseURL: `${url}/v1`, apiKey: "unused", maxRetries: 0 });
  const anthropic = new Anthropic({ baseURL: url, apiKey: "unused", maxRetries: 0 });
  return {
    ...{ client, anthropic },
    ask: (body, call) => client.responses.create({ model: "scripted", input: "Hi", ...body }, call),
    chat: (body, call) => client.chat.completions.create({ ...OPENING, ...body }, call),
    complete: (body, call) => client.completions.create({ model: "scripted", prompt: "Hi", ...body }, call),
    message: (body, call) => anthropic.messages.create({ ...OPENING, max_tokens: 1000, ...body }, call),
  };
}
