import { expect, onTestFinished, test, vi } from "vitest";
import { startTracing } from "../../src/runtime/start-tracing.ts";
import { McpTool } from "../../tools/mcp/mcp-tool.ts";
import { answers, PYTHON, runsPython, serveScript, thinks } from "../support/scripted.ts";
import { callsFunction, DONE, finishes, says, serveUpstream } from "../support/servers/chat-upstream.ts";
import { loopback, sendJson } from "../support/servers/loopback.ts";
import { startHttpServer } from "../support/servers/mcp-server.mjs";
import { slowTest } from "../support/slow.ts";
import { workedExample } from "../support/worked-example.ts";

const [TRACE, PARENT] = ["ab".repeat(16), "cd".repeat(8)];
const CONTINUES = { headers: { traceparent: `00-${TRACE}-${PARENT}-01` } };

/** A collector of OTLP's JSON. `spans` flushes, and gives them in the order in which they ended. */
async function collecting(variables = {}, answer = (_, response) => sendJson(response, {})) {
  const collector = await loopback(answer);
  onTestFinished(() => collector.close());
  const all = { OTEL_EXPORTER_OTLP_ENDPOINT: collector.url, OTEL_EXPORTER_OTLP_PROTOCOL: "http/json", ...variables };
  for (const [name, value] of Object.entries(all)) vi.stubEnv(name, value);
  const warn = vi.fn();
  const tracer = await startTracing({ warn }).finally(() => vi.unstubAllEnvs());
  const toPair = ({ key, value }) => [key, "intValue" in value ? Number(value.intValue) : Object.values(value)[0]];
  async function spans() {
    await tracer.close();
    const sent = collector.calls.flatMap(({ body }) => body.resourceSpans[0].scopeSpans[0].spans);
    return sent.map((span) => ({ ...span, ...Object.fromEntries(span.attributes.map(toPair)) }));
  }
  return { tracer, spans, warn, collector };
}

test("a run, its rounds and its call are spans in the caller's trace, with the counts of the worked example", async () => {
  const { tracer, spans } = await collecting();
  const { id, usage } = await (await workedExample({ tracer })).ask({}, CONTINUES);
  const [call, first, second, run] = await spans();
  expect([call, first, second, run].map((span) => [span.name, span.traceId, span.parentSpanId])).toEqual([
    ["execute_tool python", TRACE, first.spanId],
    ["chat scripted", TRACE, run.spanId],
    ["chat scripted", TRACE, run.spanId],
    ["invoke_agent scripted", TRACE, PARENT],
  ]);
  const countsIn = (span) => [
    ...["input", "cache_read.input", "output", "reasoning.output"].map((name) => span[`gen_ai.usage.${name}_tokens`]),
    span["harmony.cost_pico_usd"],
  ];
  expect([first, second].map(countsIn)).toEqual(
    usage.rounds.map((it) => [
      it.input_tokens,
      it.billed_cached_tokens,
      it.output_tokens,
      it.reasoning_tokens,
      it.cost_pico_usd,
    ]),
  );
  expect([run["gen_ai.response.id"], ...countsIn(run)]).toEqual([
    ...[id, usage.input_tokens, usage.input_tokens_details.cached_tokens],
    ...[usage.output_tokens, usage.output_tokens_details.reasoning_tokens, usage.cost_pico_usd],
  ]);
});

test.each([
  ["false", []],
  ["true", ["otter1", "otter2", "otter3", "otter4", "otter5", "otter6"]],
])("text is sent only if it is asked for (%s)", async (captures, expected) => {
  const { tracer, spans } = await collecting({ OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: captures });
  const script = [thinks("otter3") + runsPython("otter4"), answers("otter6")];
  const { ask } = await serveScript(script, { tracer, result: "otter5" });
  await ask({ instructions: "otter1", input: "otter2", tools: [PYTHON] });
  expect([...new Set(JSON.stringify(await spans()).match(/otter\d/g))].sort()).toEqual(expected);
});

test("an engine is told its round's span, and an MCP server its call's", async () => {
  const { tracer, spans } = await collecting();
  const server = await startHttpServer({ isUnruly: true });
  onTestFinished(() => server.stop());
  const book = new McpTool("book", { url: server.url }, { timeoutSeconds: 60 });
  const { upstream, ask } = await serveUpstream({ tracer, tools: { book } });
  upstream.plays([callsFunction("book_meta", "{}"), finishes("tool_calls"), DONE], [says("ok"), finishes(), DONE]);
  const tools = [{ type: "mcp", server_label: "book", require_approval: "never", allowed_tools: ["meta"] }];
  const { output } = await ask({ tools }, CONTINUES);
  const [call, first, second] = (await spans()).map(({ spanId }) => `00-${TRACE}-${spanId}-01`);
  expect(upstream.calls.filter(({ body }) => body).map(({ headers }) => headers.traceparent)).toEqual([first, second]);
  expect(JSON.parse(output.find(({ type }) => type === "mcp_call").output).traceparent).toBe(call);
});

slowTest("runs go on while the collector does not answer, and a failed one has its code", async () => {
  const variables = { OTEL_BSP_MAX_EXPORT_BATCH_SIZE: "2" };
  const { tracer, collector } = await collecting(variables, () => undefined);
  const { ask } = await serveScript([{ output: answers("ok").slice(0, 30), after: "throw" }], { tracer });
  await expect(ask()).rejects.toMatchObject({ status: 500 });
  await vi.waitUntil(() => collector.calls.length > 0, { timeout: 30_000 });
  await expect(ask()).rejects.toMatchObject({ status: 500 });
  expect(JSON.stringify(collector.calls[0].body)).toMatch(/error\.type.{0,30}server_error/);
  await collector.close();
});

test.each([
  [{ OTEL_EXPORTER_OTLP_ENDPOINT: "" }, 0],
  [{ OTEL_SDK_DISABLED: "true" }, 0],
  [{ OTEL_TRACES_EXPORTER: "none" }, 0],
  [{ OTEL_EXPORTER_OTLP_PROTOCOL: "grpc" }, 1],
])("with %j there is no tracing", async (variables, warnings) => {
  const { tracer, warn } = await collecting(variables);
  expect([tracer, warn.mock.calls.length]).toEqual([undefined, warnings]);
});
