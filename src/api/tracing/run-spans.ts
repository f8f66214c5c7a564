import {
  type Attributes,
  type Context,
  defaultTextMapGetter,
  defaultTextMapSetter,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  SpanStatusCode,
  type Tracer,
  trace,
} from "@opentelemetry/api";
import { W3CTraceContextPropagator } from "@opentelemetry/core";
import { traceContext } from "../../../tools/trace-context.ts";
import type { RunEvent } from "../../agent/events.ts";
import { billedName } from "../../model/conversation.ts";
import type { RunTrace, TracedRun } from "../run/tracer.ts";
import {
  inputAttributes,
  modelAttributes,
  requestAttributes,
  resultAttributes,
  roundAttributes,
} from "./attributes.ts";

const PROPAGATOR: W3CTraceContextPropagator = new W3CTraceContextPropagator();

/** A message or a call that the model wrote. */
interface Part {
  readonly type: "reasoning" | "text" | "tool_call";
  readonly name?: string;
  text: string;
}

/** Reads a run's events into a span for the run, one below it for each round, and one below that for its tool call. */
export class RunSpans implements RunTrace {
  readonly #tracer: Tracer;
  readonly #run: TracedRun;
  readonly #capturesText: boolean;
  readonly #startedAt: Date = new Date();
  /** The spans that are open, the run's first. */
  readonly #open: Span[] = [];
  #parts: Part[] = [];

  constructor(tracer: Tracer, run: TracedRun, capturesText: boolean) {
    this.#tracer = tracer;
    this.#run = run;
    this.#capturesText = capturesText;
  }

  within<Result>(work: () => Result): Result {
    const listHeaders = (): Record<string, string> => {
      const headers = {};
      PROPAGATOR.inject(this.#context, headers, defaultTextMapSetter);
      return headers;
    };
    return traceContext.run(listHeaders, work);
  }

  read(event: RunEvent): void {
    switch (event.type) {
      case "runStart":
        this.#startRun();
        break;
      case "roundStart":
        this.#startRound(event.number);
        break;
      case "messageStart":
        this.#parts.push({ type: event.channel === "analysis" ? "reasoning" : "text", text: "" });
        break;
      case "callStart":
        this.#parts.push({ type: "tool_call", name: billedName(event.callee), text: "" });
        break;
      case "text": {
        const part = this.#capturesText ? this.#parts.at(-1) : undefined;
        if (part !== undefined) part.text += event.delta;
        break;
      }
      case "toolStart":
        this.#startCall();
        break;
      case "toolResult": {
        const { output, failed } = event.result;
        this.#end(2, this.#ifCapturing({ "gen_ai.tool.call.result": output }), failed ? "tool_error" : undefined);
        break;
      }
      case "roundEnd": {
        const { round } = event;
        const text = this.#ifCapturing({ "gen_ai.output.messages": this.#listOutput() });
        this.#end(1, { ...roundAttributes(round), ...text }, round.outcome === "failed" ? "failed" : undefined);
        break;
      }
      case "runEnd": {
        const { end } = event.result;
        this.#end(0, resultAttributes(event.result), end.reason === "failed" ? end.problem.code : undefined);
      }
    }
  }

  get #context(): Context {
    const span = this.#open.at(-1);
    if (span !== undefined) return trace.setSpan(ROOT_CONTEXT, span);
    return PROPAGATOR.extract(ROOT_CONTEXT, this.#run.parent ?? {}, defaultTextMapGetter);
  }

  #startRun(): void {
    const run = this.#run;
    const text = this.#capturesText ? inputAttributes(run.request.source) : {};
    const attributes = { ...modelAttributes(run, "invoke_agent"), ...requestAttributes(run), ...text };
    const options = { kind: SpanKind.SERVER, attributes, startTime: this.#startedAt };
    this.#open.push(this.#tracer.startSpan(`invoke_agent ${run.model}`, options, this.#context));
  }

  #startRound(number: number): void {
    // A round that the engine never admitted has no `roundEnd`.
    this.#end(1, {});
    this.#parts = [];
    const operation = this.#run.label.api === "completions" ? "text_completion" : "chat";
    const attributes = { ...modelAttributes(this.#run, operation), "harmony.round": number };
    this.#open.push(this.#tracer.startSpan(`${operation} ${this.#run.model}`, { attributes }, this.#context));
  }

  #startCall(): void {
    const { name, text } = this.#parts.at(-1) ?? {};
    const attributes = {
      "gen_ai.operation.name": "execute_tool",
      "gen_ai.tool.name": name,
      ...this.#ifCapturing({ "gen_ai.tool.call.arguments": text }),
    };
    this.#open.push(this.#tracer.startSpan(`execute_tool ${name}`, { attributes }, this.#context));
  }

  /** Ends the span at this depth, and any below it. An error is named by its code alone, since a message may quote text. */
  #end(depth: number, attributes: Attributes, errorType?: string): void {
    const spans = this.#open.splice(depth);
    spans[0]?.setAttributes({ ...attributes, "error.type": errorType });
    if (errorType !== undefined) spans[0]?.setStatus({ code: SpanStatusCode.ERROR });
    for (const span of spans.reverse()) span.end();
  }

  #ifCapturing(attributes: Attributes): Attributes {
    return this.#capturesText ? attributes : {};
  }

  #listOutput(): string {
    const parts = this.#parts.map(({ type, name, text }) =>
      type === "tool_call" ? { type, name, arguments: text } : { type, content: text },
    );
    const finish_reason = parts.at(-1)?.type === "tool_call" ? "tool_call" : "stop";
    return JSON.stringify([{ role: "assistant", parts, finish_reason }]);
  }
}
