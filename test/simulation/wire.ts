/** The four APIs as a client writes and reads them, with no SDK between, so that many runs are cheap. */
export const APIS = ["responses", "chat", "completions", "messages"];

export const PATHS = {
  responses: "/v1/responses",
  chat: "/v1/chat/completions",
  completions: "/v1/completions",
  messages: "/v1/messages",
};

const PARAMETERS = { type: "object", properties: { a: { type: "number" } } };
const TOOLS = {
  responses: {
    tools: [
      { type: "code_interpreter", container: { type: "auto" } },
      { type: "function", name: "add", parameters: PARAMETERS, strict: false },
    ],
  },
  chat: { builtin_tools: ["python"], tools: [{ type: "function", function: { name: "add", parameters: PARAMETERS } }] },
  messages: {
    tools: [
      { type: "code_execution_20250522", name: "code_execution" },
      { name: "add", input_schema: PARAMETERS },
    ],
  },
};

/** With `hasTools` the model may call python, and the client's function `add`. */
export function bodyOf(plan) {
  const { api, text, isStreamed, hasTools, maxTokens, choices, stop, container } = plan;
  const { isStored, isBackground, isRunning, budget } = plan;
  const shared = { model: "scripted", stream: isStreamed, ...(hasTools && TOOLS[api]) };
  const messages = [{ role: "user", content: text }];
  if (api === "responses")
    return {
      ...shared,
      ...{ input: text, max_output_tokens: maxTokens, thinking_token_budget: budget },
      ...{ store: isStored, background: isBackground },
    };
  if (api === "messages")
    return {
      ...shared,
      messages,
      container,
      max_tokens: maxTokens,
      stop_sequences: stop,
      thinking: budget === undefined ? { type: "adaptive" } : { type: "enabled", budget_tokens: budget },
    };
  const stream_options = isStreamed ? { include_usage: true, continuous_usage_stats: isRunning } : undefined;
  const prompt = api === "chat" ? { messages, thinking_token_budget: budget } : { prompt: text };
  return { ...shared, ...prompt, max_tokens: maxTokens, n: choices, stop, stream_options };
}

function countsOf(usage) {
  const cost = BigInt(usage.cost_pico_usd ?? 0);
  if (usage.iterations !== undefined) {
    // Anthropic's totals leave out compaction.
    const parts = [usage, ...usage.iterations.filter(({ type }) => type === "compaction")];
    const sum = (field) => parts.reduce((total, part) => total + (part[field] ?? 0), 0);
    const [cached, output] = [sum("cache_read_input_tokens"), sum("output_tokens")];
    const reasoning = usage.output_tokens_details.thinking_tokens + sum("reasoning_tokens");
    return { input: sum("input_tokens") + cached, cached, output, reasoning, cost };
  }
  return {
    input: usage.input_tokens ?? usage.prompt_tokens,
    cached: (usage.input_tokens_details ?? usage.prompt_tokens_details).cached_tokens,
    output: usage.output_tokens ?? usage.completion_tokens,
    reasoning: (usage.output_tokens_details ?? usage.completion_tokens_details).reasoning_tokens,
    cost,
  };
}

/** Takes one body or event. `counts` is the run's final usage, once that has come. */
export function take(reply, message) {
  const { id, usage, error, status } = message.response ?? message.message ?? message;
  reply.id ??= id;
  const ending = message.response ?? message.choices?.[0] ?? message;
  reply.answerForced ??= ending.answer_forced ?? undefined;
  reply.incompleteBecause ??= ending.incomplete_details?.reason;
  if (error || status === "cancelled") reply.error ??= error?.code ?? status;
  if (usage?.rounds ?? usage?.iterations) reply.counts = countsOf(usage);
  else if (usage?.completion_tokens !== undefined) reply.outputSoFar = usage.completion_tokens;
  return reply;
}

/** Takes whole events of a stream. Only those that can tell of usage, of an error or of the ending are parsed. */
export function takeEvents(reply, text) {
  for (const line of text.split("\n"))
    if (/"(usage|error|incomplete_details)":\{|"answer_forced":"/.test(line))
      take(reply, JSON.parse(line.slice("data: ".length)));
  return reply;
}

/** What a client should have been told of a run with these ledger entries. */
export const countsInLedger = (entries) =>
  entries.reduce(
    (sum, entry) => ({
      input: sum.input + entry.input_tokens,
      cached: sum.cached + entry.billed_cached_tokens,
      output: sum.output + entry.output_tokens,
      reasoning: sum.reasoning + entry.reasoning_tokens,
      cost: sum.cost + BigInt(entry.cost_pico_usd),
    }),
    { input: 0, cached: 0, output: 0, reasoning: 0, cost: 0n },
  );
