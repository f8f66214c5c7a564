/** A run's way to an HTTP client, whatever the protocol. */
import { once } from "node:events";
import type { Context } from "koa";
import type { Problem } from "../errors.ts";
import { bodyOf } from "./bodies.ts";
import { hangUpOf } from "./hang-up.ts";
import { setStatus } from "./http-errors.ts";
import type { KeyScope } from "./scope.ts";

export interface Reply {
  /** To be sent as JSON, or already that. */
  readonly body: object | string;
  /** Why the run failed. The body still has its output and usage, since the rounds that did run were paid for. */
  readonly problem?: Problem;
}

/** How a protocol writes its frames to a stream. */
export interface StreamSyntax<Frame> {
  textOf(frame: Frame): string;
  readonly keepAlive: string;
  readonly farewell: string;
}

/** A run that has been accepted. From here on, whatever happens is told by its frames. */
export interface Exchange<Frame> extends StreamSyntax<Frame> {
  readonly isStreamed: boolean;
  readonly omittedTools?: readonly string[];
  readonly frames: AsyncIterable<readonly Frame[]>;
  /** The unstreamed reply. It is made from `frames`, so that the two cannot differ. */
  fold(): Promise<Reply>;
}

export type Start<Frame> = (scope: KeyScope, body: unknown, hangUp: AbortSignal) => Promise<Exchange<Frame>>;

export const COMMENT: string = ": keep-alive\n\n";
export const DONE: string = "data: [DONE]\n\n";
export const namedEvent = (event: { readonly type: string }): string =>
  `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`;

export async function serveRun<Frame>(context: Context, scope: KeyScope, start: Start<Frame>): Promise<void> {
  const hangUp = hangUpOf(context);
  const exchange = await start(scope, bodyOf(context), hangUp);
  if (exchange.omittedTools?.length) {
    const tools = [...new Set(exchange.omittedTools)]
      .slice(0, 20)
      .map((type) => type.replace(/[^\w.-]/g, "_").slice(0, 64));
    context.set("x-omitted-tools", tools.join(", "));
    scope.log.warn({ tools }, "tools that are not supported were left out");
  }
  if (exchange.isStreamed) return sendStream(context, scope, exchange.frames, exchange, hangUp);
  const { body, problem } = await exchange.fold();
  context.body = body;
  context.type = "json";
  if (problem !== undefined) setStatus(context, problem);
}

/** Frames are read only as fast as the client takes them. */
export async function sendStream<Frame>(
  context: Context,
  { services }: KeyScope,
  frames: AsyncIterable<readonly Frame[]> | Iterable<readonly Frame[]>,
  { textOf, keepAlive, farewell }: StreamSyntax<Frame>,
  hangUp: AbortSignal,
): Promise<void> {
  const socket = context.res;
  context.respond = false;
  socket.writeHead(200, {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",
  });
  socket.flushHeaders();
  const beat = (): unknown => socket.writableNeedDrain || socket.write(keepAlive);
  const quiet = setInterval(beat, services.settings.keepAliveSeconds * 1000);
  try {
    for await (const batch of frames) {
      if (hangUp.aborted) return;
      quiet.refresh();
      const hasRoom = socket.write(batch.map(textOf).join(""));
      if (!hasRoom) await once(socket, "drain", { signal: hangUp }).catch(() => undefined);
    }
    socket.write(farewell);
  } finally {
    clearInterval(quiet);
    socket.end();
  }
}
