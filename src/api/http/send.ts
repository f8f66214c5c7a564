/** Sends a run to an HTTP client, whatever the protocol. */
import { once } from "node:events";
import type { Context } from "koa";
import { formatUnenforced } from "../../grammar/json/relax.ts";
import type { StartExchange, StreamSyntax } from "../run/exchange.ts";
import type { KeyScope } from "../run/scope.ts";
import { requestBody } from "./bodies.ts";
import { setStatus } from "./error-replies.ts";

/** Aborts when the reply has been sent or the client has disconnected. */
export function hangUpSignal({ res: reply, socket }: Context): AbortSignal {
  if (!socket.writable) return AbortSignal.abort();
  const hangUp = new AbortController();
  const abort = (): void => {
    socket.off("close", abort);
    hangUp.abort();
  };
  reply.once("close", abort);
  // Node never emits "close" for a pipelined reply that is still queued behind another.
  if (reply.socket === null) socket.setMaxListeners(0).once("close", abort);
  return hangUp.signal;
}

export async function serveRun<Frame>(context: Context, scope: KeyScope, start: StartExchange<Frame>): Promise<void> {
  const hangUp = hangUpSignal(context);
  const exchange = await start(scope, requestBody(context), hangUp);
  if (exchange.omittedTools?.length) {
    const tools = [...new Set(exchange.omittedTools)]
      .slice(0, 20)
      .map((type) => type.replace(/[^\w.-]/g, "_").slice(0, 64));
    context.set("x-omitted-tools", tools.join(", "));
    scope.log.warn({ tools }, "tools that are not supported were left out");
  }
  if (exchange.unenforced?.length) {
    const keywords = formatUnenforced(exchange.unenforced);
    context.set("x-unenforced-keywords", keywords);
    scope.log.warn({ keywords }, "keywords of a response format that is not strict are not enforced");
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
  { textOf, keepAlive, endMarker }: StreamSyntax<Frame>,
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
    socket.write(endMarker);
  } finally {
    clearInterval(quiet);
    socket.end();
  }
}
