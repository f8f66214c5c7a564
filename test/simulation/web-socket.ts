/** A turn of Responses over a WebSocket. The product's side of the connection is real, and `ws` is a stand-in. */
import { EventEmitter } from "node:events";
import { Drain } from "../../src/api/http/drain.ts";
import { ResponsesSocket } from "../../src/api/http/responses-socket.ts";
import { BodyMemory } from "../../src/api/run/body-memory.ts";

const ENDINGS = ["response.completed", "response.incomplete", "response.failed", "response.cancelled", "error"];
/** Events are small, so the socket's buffer begins nearly full. */
const QUEUED_BYTES = 15_000;

/** Counts the holds that are still kept. */
function openMemory(client) {
  const hold = new BodyMemory(64).open(client.key);
  const keep = () => {
    const release = hold.keep();
    client.memoryHolds = (client.memoryHolds ?? 0) + 1;
    return () => {
      client.memoryHolds -= 1;
      release();
    };
  };
  return { ...hold, keep };
}

/** `stream` takes the events as it takes an HTTP reply's. Gives the code of a refusal, once the turn is over. */
export async function takeTurn({ clock, count }, scope, client, stream, body) {
  count("WebSocket turn");
  let [hasBegun, refusal] = [false, undefined];
  const socket = Object.assign(new EventEmitter(), { OPEN: 1, readyState: 1, ping() {}, close: () => stream.end() });
  Object.defineProperty(socket, "bufferedAmount", { get: () => QUEUED_BYTES + stream.writableLength });
  socket.send = (text, onSent) => {
    const { type, error } = JSON.parse(text);
    if (type === "error" && !hasBegun) refusal = error.code;
    hasBegun = true;
    // As on a real connection, what is still buffered when it breaks may never be called back.
    stream.write(`data: ${text}\n\n`, (failure) => failure || onSent?.());
    if (ENDINGS.includes(type)) stream.end();
  };
  stream.on("error", () => undefined);
  stream.once("close", () => {
    if (client.hasLeft) count("WebSocket hang-up");
    socket.readyState = 3;
    socket.emit("close");
  });

  const drain = new Drain();
  const turns = [];
  drain.waitFor = (isOver) => turns.push(isOver);
  const parts = { bodyMb: 1, keepAliveSeconds: 1, drain, log: scope.log, openMemory: () => openMemory(client) };
  const admit = () => clock.sleep(5).then(() => scope);
  const connection = new EventEmitter();
  new ResponsesSocket(socket, connection, { ...parts, admit });
  const message = Buffer.from(JSON.stringify({ ...body, type: "response.create" }));
  connection.emit("data", message);
  socket.emit("message", message);
  // A turn that never ends would hold up a drain, and is found as something that waits for ever.
  while (socket.readyState === socket.OPEN || turns.some(({ aborted }) => !aborted)) await clock.sleep(100);
  return refusal;
}
