/** Sends spans to an OTLP collector. The SDK reads its standard variables for everything that is not set here. */
import { setTimeout } from "node:timers/promises";
import { ExportResultCode, getBooleanFromEnv } from "@opentelemetry/core";
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from "@opentelemetry/resources";
import { BasicTracerProvider, BatchSpanProcessor, type SpanExporter } from "@opentelemetry/sdk-trace-base";
import type { Logger } from "pino";
import type { RunTracer } from "../run/tracer.ts";
import { RunSpans } from "./run-spans.ts";

const NAME: string = "harmony-runtime";
const LAST_SPANS_MS: number = 2000;

export const EXPORTERS: ReadonlyMap<string, () => Promise<SpanExporter>> = new Map([
  ["http/protobuf", async () => new (await import("@opentelemetry/exporter-trace-otlp-proto")).OTLPTraceExporter()],
  [
    "http/json",
    async (): Promise<SpanExporter> =>
      new (await import("@opentelemetry/exporter-trace-otlp-http")).OTLPTraceExporter(),
  ],
]);

/** Warns once for each outage. */
function withWarnings(exporter: SpanExporter, log: Logger): SpanExporter {
  let isDown = false;
  return {
    export: (spans, done) =>
      exporter.export(spans, (result) => {
        const hasFailed = result.code === ExportResultCode.FAILED;
        if (hasFailed && !isDown) log.warn({ reason: result.error?.message }, "spans were not sent");
        isDown = hasFailed;
        done(result);
      }),
    shutdown: () => exporter.shutdown(),
  };
}

/** The provider is not made global, since a program that uses the library may have its own. */
export function startOtlpTracer(exporter: SpanExporter, log: Logger): RunTracer {
  const resource = defaultResource()
    .merge(resourceFromAttributes({ "service.name": NAME }))
    .merge(detectResources({ detectors: [envDetector] }));
  // Spans wait in a bounded queue, and are dropped when that is full, so no run ever waits for the collector.
  const provider = new BasicTracerProvider({
    resource,
    spanProcessors: [new BatchSpanProcessor(withWarnings(exporter, log))],
  });
  const tracer = provider.getTracer(NAME);
  const capturesText = getBooleanFromEnv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT");
  return {
    trace: (run) => new RunSpans(tracer, run, capturesText),
    close: () =>
      Promise.race([provider.shutdown().catch(() => undefined), setTimeout(LAST_SPANS_MS, undefined, { ref: false })]),
  };
}
