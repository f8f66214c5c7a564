/** Compiled against the installed package. Each expected error shows that a type has not decayed to `any`. */
import {
  type CallOptions,
  createRuntime,
  type LocalFunction,
  type ModelResponse,
  type ResponseEvent,
  type ResponseRequest,
  type Runtime,
  RuntimeError,
  type RuntimeOptions,
  type Server,
  serve,
} from "harmony-runtime";

const options: RuntimeOptions = { model: "demo", python: { sandbox: "embedded" }, confirmDownload: () => false };
const functions: LocalFunction[] = [];
const call: CallOptions = { signal: AbortSignal.abort(), functions };
const request: ResponseRequest = { input: [{ role: "user", content: "Hi" }] };
const runtime: Runtime = await createRuntime(options);
const response: ModelResponse = await runtime.respond(request, call);

export const events: AsyncIterable<ResponseEvent> = runtime.stream(request);
export const server: Server = await serve(options);
export const codeOf = (error: unknown): string | undefined => (error instanceof RuntimeError ? error.code : undefined);

// @ts-expect-error There is no such device.
await createRuntime({ device: "abacus" });
// @ts-expect-error A limit is a number.
await runtime.respond({ max_output_tokens: "many" });
// @ts-expect-error Money is a decimal string.
export const cost: number | null | undefined = response.usage?.cost_pico_usd;
// @ts-expect-error A context's size is a number.
export const context: string = runtime.model.context_window;

export const counted: number[] | undefined = response.usage?.rounds.map((round) => round.cached_tokens);
const remote: ModelResponse<null> = await (await createRuntime({ engine: "vllm" })).respond(request);
// @ts-expect-error A remote engine may not say what it had cached.
export const told: number[] | undefined = remote.usage?.rounds.map((round) => round.cached_tokens);
