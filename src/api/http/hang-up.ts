import type { Context } from "koa";

/** Fires when the reply is out, or can never be. */
export function hangUpOf({ res: reply, socket }: Context): AbortSignal {
  if (!socket.writable) return AbortSignal.abort();
  const hangUp = new AbortController();
  const abort = (): void => {
    socket.off("close", abort);
    hangUp.abort();
  };
  reply.once("close", abort);
  // Node never closes a reply that is still waiting behind another on its connection.
  if (reply.socket === null) socket.setMaxListeners(0).once("close", abort);
  return hangUp.signal;
}
