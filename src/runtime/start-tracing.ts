import type { Logger } from "pino";
import type { RunTracer } from "../api/run/tracer.ts";

/** Undefined, with nothing loaded, unless OpenTelemetry's variables name an endpoint. */
export async function startTracing(log: Logger): Promise<RunTracer | undefined> {
  const { env } = process;
  const hasEndpoint = Boolean(env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT || env.OTEL_EXPORTER_OTLP_ENDPOINT);
  const isExported = (env.OTEL_TRACES_EXPORTER || "otlp").split(/\s*,\s*/).includes("otlp");
  if (!hasEndpoint || !isExported || env.OTEL_SDK_DISABLED?.toLowerCase() === "true") return undefined;

  const { EXPORTERS, startOtlpTracer } = await import("../api/tracing/otlp-tracer.ts");
  const protocol = env.OTEL_EXPORTER_OTLP_TRACES_PROTOCOL || env.OTEL_EXPORTER_OTLP_PROTOCOL || "http/protobuf";
  const exporter = await EXPORTERS.get(protocol)?.();
  if (exporter !== undefined) return startOtlpTracer(exporter, log);
  // These variables are often set for a whole cluster, so they must not keep a server from starting.
  log.warn(
    `No traces are sent over ${protocol}. Set OTEL_EXPORTER_OTLP_PROTOCOL to ${[...EXPORTERS.keys()].join(" or ")}.`,
  );
  return undefined;
}
