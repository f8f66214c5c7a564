/**
 * Servers that answer as vLLM 0.35.0, SGLang 1.0.1 and llama.cpp do, written from their sources, around a scripted
 * model. They need no test runner.
 */
import { isUtf8 } from "node:buffer";
import { loopback, sendEvent, sendJson } from "./loopback.ts";

const BLOCK_TOKENS = 16;
const sharedLength = (a, b) => {
  const at = a.findIndex((id, index) => id !== b[index]);
  return at < 0 ? a.length : at;
};
/** The nth token's log probability is -n. Its rivals are "!" at -0.5 and "#" at -50. */
const RIVALS = [
  { id: 0, logprob: -0.5 },
  { id: 2, logprob: -50 },
];
const topOf = (id, n, count) => [...RIVALS, { id, logprob: -n }].sort((a, b) => b.logprob - a.logprob).slice(0, count);
/** A prompt's token at index i has the log probability -i / 100. */
const promptPositions = (prompt) => prompt.map((id, at) => ({ id, n: at / 100 })).slice(1);
const refusalOf = ({ temperature = 1, top_p = 1 }) =>
  temperature < 0 || top_p <= 0 || top_p > 1 ? `top_p must be in (0, 1], got ${top_p}.` : undefined;

const vllm = {
  path: "/v1/completions",
  describe: ({ contextTokens, weights }) => ({
    "/v1/models": {
      data: [
        { id: "served", root: weights, max_model_len: contextTokens, parent: null },
        { id: "tuned", max_model_len: null, parent: "served" },
      ],
    },
  }),
  refuse: (response, message) => sendJson(response, { error: { message, type: "BadRequestError", code: 400 } }, 400),
  read: (body, { contextTokens }) => ({
    ...{ prompt: body.prompt, stopIds: body.stop_token_ids ?? [], model: body.model ?? "served" },
    maxTokens: Math.min(body.max_tokens ?? 16, contextTokens - body.prompt.length),
    ...{ salt: body.cache_salt, blockTokens: BLOCK_TOKENS, ignoresEos: body.ignore_eos },
    refusal:
      body.prompt.length >= contextTokens
        ? `This model's maximum context length is ${contextTokens} tokens.`
        : refusalOf(body),
  }),
  *events({ body, ids, output, finish, cached }, { reportsCache = true }) {
    const name = (id) => (body.return_tokens_as_token_ids ? `token_id:${id}` : "text");
    const positions = ids.map((id, at) => ({ id, n: output.length - ids.length + at + 1 }));
    const alternatives = ({ id, n }) =>
      Object.fromEntries([{ id, logprob: -n }, ...topOf(id, n, body.logprobs)].map((it) => [name(it.id), it.logprob]));
    const logprobs = { token_logprobs: positions.map(({ n }) => -n), top_logprobs: positions.map(alternatives) };
    const isEcho = body.echo && !body.return_token_ids && output.length === ids.length;
    logprobs.tokens = [...(isEcho ? body.prompt : []), ...ids].map(name);
    if (isEcho) {
      const scored = promptPositions(body.prompt);
      logprobs.token_logprobs.unshift(null, ...scored.map(({ n }) => -n));
      logprobs.top_logprobs.unshift(null, ...scored.map(alternatives));
    }
    const choice = {
      ...{ index: 0, text: "", finish_reason: finish, logprobs: body.logprobs === undefined ? null : logprobs },
      token_ids: body.return_token_ids ? ids : null,
      prompt_token_ids: body.return_token_ids && output.length === ids.length ? body.prompt : null,
    };
    yield { id: "cmpl-1", object: "text_completion", model: "served", choices: [choice] };
    if (finish === null) return;
    const usage = { prompt_tokens: body.prompt.length, completion_tokens: output.length };
    if (body.stream_options?.include_usage)
      yield {
        choices: [],
        usage: { ...usage, ...(reportsCache && { prompt_tokens_details: { cached_tokens: cached } }) },
      };
    yield "[DONE]";
  },
};

const sglang = {
  path: "/generate",
  describe: (options) => ({
    ...vllm.describe(options),
    "/server_info": { max_req_input_len: options.contextTokens - 6 },
  }),
  // A stream has had its status before the request is looked at.
  refuse(response, message) {
    sendEvent(response, { error: { message, type: "invalid_request_error", code: 400, retryable: false } });
    sendEvent(response, "[DONE]");
    response.end();
  },
  read: ({ input_ids, sampling_params: given, cache_salt, lora_path }, { contextTokens }) => ({
    model: lora_path ?? "served",
    ...{ prompt: input_ids, maxTokens: given.max_new_tokens ?? 128, salt: cache_salt, ignoresEos: given.ignore_eos },
    stopIds: given.ignore_eos ? [] : (given.stop_token_ids ?? []),
    refusal:
      (lora_path === "served" && "LoRA adapter 'served' was requested, but LoRA is not enabled.") ||
      ((input_ids.length > contextTokens - 6 || input_ids.length + given.max_new_tokens > contextTokens) &&
        `This model's maximum context length is ${contextTokens} tokens on this server.`) ||
      (given.top_k === 0 ? "top_k must be -1 (disable) or at least 1, got 0." : refusalOf(given)),
  }),
  *events({ body, ids, output, finish, cached }, { isIncremental = false }) {
    const from = isIncremental ? output.length - ids.length : 0;
    const scored = ({ id, logprob }) => [logprob, id, null];
    const scores = body.return_logprob && {
      output_token_logprobs: output.map((id, at) => scored({ id, logprob: -at - 1 })).slice(from),
      ...(body.logprob_start_len === 0 && {
        input_token_logprobs: [
          [null, body.input_ids[0], null],
          ...promptPositions(body.input_ids).map(({ id, n }) => scored({ id, logprob: -n })),
        ],
        input_top_logprobs: [
          null,
          ...promptPositions(body.input_ids).map(({ id, n }) => topOf(id, n, body.top_logprobs_num).map(scored)),
        ],
      }),
      ...(body.top_logprobs_num > 0 && {
        output_top_logprobs: output.map((id, at) => topOf(id, at + 1, body.top_logprobs_num).map(scored)).slice(from),
      }),
    };
    const counts = { prompt_tokens: body.input_ids.length, completion_tokens: output.length, cached_tokens: cached };
    const finish_reason = finish && { type: finish, matched: output.at(-1) };
    yield { text: "", output_ids: output.slice(from), meta_info: { id: "1", finish_reason, ...counts, ...scores } };
    if (finish !== null) yield "[DONE]";
  },
};

const llamacpp = {
  path: "/completion",
  describe: ({ contextTokens, weights }) => ({
    "/props": { model_path: weights, default_generation_settings: { n_ctx: contextTokens } },
  }),
  read: (body) => ({ prompt: body.prompt, maxTokens: body.n_predict, stopIds: [], ignoresEos: body.ignore_eos }),
  *events({ body, ids, output, finish, cached, state }, { bytesOf }) {
    const base = { index: 0, content: "", tokens: [], stop: false, tokens_evaluated: body.prompt.length };
    if (body.return_progress && output.length === ids.length)
      yield { ...base, tokens_predicted: 0, prompt_progress: { total: body.prompt.length, cache: cached } };
    for (const [at, id] of ids.entries()) {
      const n = output.length - ids.length + at + 1;
      state.unsent = Buffer.concat([state.unsent ?? Buffer.of(), bytesOf(id) ?? Buffer.of()]);
      if (!isUtf8(state.unsent)) continue;
      const scores = [{ id, logprob: -n, top_logprobs: topOf(id, n, body.n_probs) }];
      const completion_probabilities = body.n_probs > 0 ? scores : undefined;
      yield { ...base, content: state.unsent.toString(), tokens: [id], tokens_predicted: n, completion_probabilities };
      state.unsent = undefined;
    }
    if (finish !== null) yield { ...base, stop: true, tokens_predicted: output.length, timings: { cache_n: cached } };
  },
};

/**
 * `options.script(prompt)` gives the model's output in steps: a list of ids, or a function to await, which is given the
 * response. `idsOf` and `bytesOf` are its tokenizer, and `endIds` the ids at which it ends by itself. Options can be
 * changed while it runs. Each entry of `rounds` has a request's body, and this server's own counts of it.
 */
export async function startStandIn(kind, given) {
  const dialect = { vllm, sglang, llamacpp }[kind];
  const options = {
    contextTokens: 4096,
    endIds: [200002, 200012, 199999],
    health: 200,
    weights: "/models/gpt-oss-20b",
    ...given,
  };
  const [rounds, caches] = [[], new Map()];

  async function generate(body, response) {
    const asked = dialect.read(body, options);
    const { model, prompt, maxTokens, stopIds, salt, ignoresEos, refusal, blockTokens = 1 } = asked;
    if (refusal) return dialect.refuse(response, refusal);
    // The last token of a prompt is always computed.
    const shared = Math.min(
      prompt.length - 1,
      Math.max(0, ...(caches.get(salt) ?? []).map((it) => sharedLength(it, prompt))),
    );
    const cached = shared - (shared % blockTokens);
    const round = { body, model, prompt, output: [], cached, isAborted: false, state: {} };
    rounds.push(round);
    response.once("close", () => (round.isAborted = !response.writableFinished));
    const ends = [...stopIds, ...(ignoresEos ? [] : options.endIds)];
    let finish = null;
    for (const step of options.script(prompt)) {
      if (typeof step === "function") await step(response);
      if (response.closed || response.writableEnded) break;
      if (typeof step === "function") continue;
      const ids = step.slice(0, maxTokens - round.output.length);
      round.output.push(...ids);
      finish = ends.includes(ids.at(-1)) ? "stop" : round.output.length === maxTokens ? "length" : null;
      for (const event of dialect.events({ ...round, ids, finish }, options)) sendEvent(response, event);
      if (finish !== null) break;
    }
    caches.set(salt, [...(caches.get(salt) ?? []).slice(-50), [...prompt, ...round.output.slice(0, -1)]]);
    response.end();
  }

  const server = await loopback(({ path, body }, response) => {
    if (path === dialect.path) return generate(body, response);
    if (path === "/tokenize" && options.idsOf === null) return sendJson(response, { message: "No tokenizer" }, 500);
    const tokenized = options.idsOf && path === "/tokenize" && { tokens: options.idsOf(body.prompt ?? body.content) };
    const reply = path === "/health" ? {} : tokenized || dialect.describe(options)[path];
    sendJson(response, reply ?? { detail: "Not Found" }, reply ? options.health : 404);
  }, options.port);
  return { ...server, options, rounds, path: dialect.path };
}
