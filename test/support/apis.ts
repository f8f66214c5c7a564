/** One request through each API's official client, with the reply in terms that belong to none of them. */
import { ADD, CHAT_ADD, CODE_EXECUTION, collect, MESSAGES_ADD, PYTHON } from "./scripted.ts";

const OPENING = { model: "scripted", messages: [{ role: "user", content: "Hi" }] };
const THINKING = { max_tokens: 4000, thinking: { type: "adaptive" } };

const roundOf = (input, { output_tokens, reasoning_tokens, tool_output_tokens }) => [
  input,
  output_tokens,
  reasoning_tokens,
  tool_output_tokens,
];
const roundsOf = (usage) => usage.rounds.map((round) => roundOf(round.input_tokens, round));
const repairsOf = (reply) => reply.round_details.flatMap((round) => round.repairs);

export const choiceCounts = (usage) => ({
  input: usage.prompt_tokens,
  cached: usage.prompt_tokens_details.cached_tokens,
  output: usage.completion_tokens,
  reasoning: usage.completion_tokens_details.reasoning_tokens,
  context: usage.context_tokens,
  rounds: roundsOf(usage),
});

async function responses({ client }, isStreamed, hasTools) {
  const body = { model: "scripted", input: "Hi", tools: hasTools ? [PYTHON, ADD] : [] };
  const reply = await (isStreamed ? client.responses.stream(body).finalResponse() : client.responses.create(body));
  const texts = (type) => reply.output.filter((item) => item.type === type).map((item) => item.content[0].text);
  const { usage } = reply;
  return {
    said: texts("message").join("\n\n"),
    thought: texts("reasoning").join("\n\n"),
    calls: reply.output.filter(({ type }) => type === "function_call").map((call) => `${call.name} ${call.arguments}`),
    repairs: repairsOf(reply),
    counts: {
      input: usage.input_tokens,
      cached: usage.input_tokens_details.cached_tokens,
      output: usage.output_tokens,
      reasoning: usage.output_tokens_details.reasoning_tokens,
      context: usage.context_tokens,
      rounds: roundsOf(usage),
    },
  };
}

async function chat({ client }, isStreamed, hasTools) {
  const body = { ...OPENING, ...(hasTools && { tools: [CHAT_ADD], builtin_tools: ["python"] }) };
  let [reply, thought] = [undefined, ""];
  if (isStreamed) {
    // The helper keeps only the last piece of a field that it does not know.
    const stream = client.chat.completions.stream({ ...body, stream_options: { include_usage: true } });
    thought = (await collect(stream)).map((chunk) => chunk.choices[0]?.delta.reasoning ?? "").join("");
    reply = await stream.finalChatCompletion();
  } else {
    reply = await client.chat.completions.create(body);
    thought = reply.choices[0].message.reasoning ?? "";
  }
  const { content, tool_calls = [] } = reply.choices[0].message;
  const calls = tool_calls.map((call) => `${call.function.name} ${call.function.arguments}`);
  return { said: content ?? "", thought, calls, repairs: repairsOf(reply), counts: choiceCounts(reply.usage) };
}

async function messages({ anthropic }, isStreamed, hasTools) {
  const body = { ...OPENING, ...THINKING, tools: hasTools ? [CODE_EXECUTION, MESSAGES_ADD] : [] };
  let reply = {};
  if (isStreamed) {
    const stream = anthropic.beta.messages.stream(body);
    const { round_details, usage } = (await collect(stream)).find(({ type }) => type === "message_delta");
    const message = await stream.finalMessage();
    reply = { ...message, round_details, usage: { ...message.usage, context_tokens: usage.context_tokens } };
  } else reply = await anthropic.messages.create(body);
  const blocks = (type) => reply.content.filter((block) => block.type === type);
  const inputOf = (counts) => counts.input_tokens + counts.cache_read_input_tokens + counts.cache_creation_input_tokens;
  const { usage } = reply;
  return {
    said: blocks("text")
      .map(({ text }) => text)
      .join("\n\n"),
    thought: blocks("thinking")
      .map(({ thinking }) => thinking)
      .join("\n\n"),
    calls: blocks("tool_use").map(({ name, input }) => `${name} ${JSON.stringify(input)}`),
    repairs: repairsOf(reply),
    counts: {
      input: inputOf(usage),
      cached: usage.cache_read_input_tokens,
      output: usage.output_tokens,
      reasoning: usage.output_tokens_details.thinking_tokens,
      context: usage.context_tokens,
      rounds: usage.iterations.map((round) => roundOf(inputOf(round), round)),
    },
  };
}

export const WAYS = Object.entries({ responses, chat, messages }).flatMap(([api, through]) =>
  [false, true].map((isStreamed) => ({
    api,
    isStreamed,
    ask: (served, hasTools = true) => through(served, isStreamed, hasTools),
  })),
);
