import { once } from "node:events";
import type { ServerResponse } from "node:http";
import type { Context } from "koa";
import { isJsonObject } from "../../../harmony/message.ts";
import type { Backend } from "../backend.ts";
import { errorBody } from "../http-errors.ts";
import { finalResponse, startResponse } from "./responses.ts";
import type { ResponseEvent } from "./wire.ts";

export async function postResponse(context: Context, backend: Backend): Promise<void> {
  const hangUp = new AbortController();
  context.res.once("close", () => hangUp.abort());
  if (!context.writable) hangUp.abort();
  const { body } = context.request;
  const events = await startResponse(backend, body, hangUp.signal);

  if (isJsonObject(body) && body.stream === true) {
    context.respond = false;
    await sendEvents(context.res, events, hangUp.signal);
    return;
  }
  const response = await finalResponse(events);
  if (response.status !== "failed" && response.status !== "cancelled") {
    context.body = response;
    return;
  }
  // The rounds that did run were paid for, so their usage goes with the error.
  const { code, message } = response.error ?? { code: "unavailable", message: "The runtime is shutting down." };
  context.status = response.status === "failed" ? 500 : 503;
  context.body = { ...response, ...errorBody(context.status, code, message) };
}

async function sendEvents(
  socket: ServerResponse,
  events: AsyncIterable<ResponseEvent>,
  hangUp: AbortSignal,
): Promise<void> {
  socket.writeHead(200, {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",
  });
  try {
    for await (const event of events) {
      if (hangUp.aborted) return;
      const hasRoom = socket.write(`event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
      if (!hasRoom) await once(socket, "drain", { signal: hangUp }).catch(() => undefined);
    }
    socket.write("data: [DONE]\n\n");
  } finally {
    socket.end();
  }
}
