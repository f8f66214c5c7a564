import { EventEmitter } from "node:events";
import { Readable, Writable } from "node:stream";
import { Pool } from "../../tools/sandbox/pool.ts";
import { toJsonLine } from "../../tools/sandbox/protocol.ts";
import { SandboxSession } from "../../tools/sandbox/session.ts";

const LIMITS = { timeoutSeconds: 2, memoryMb: 64, outputCharacters: 4000 };

/** A process that speaks the sandbox protocol, in any pieces, and may hang, die or babble. */
function startGuest({ clock, chance, count, injects }, faultRate, { living, running }) {
  const out = clock.pipe(() => chance.between(0, 10));
  const stdout = new Readable({ read() {} });
  const child = Object.assign(new EventEmitter(), { stdout, stderr: new EventEmitter() });
  Object.assign(child, { killed: false, exitCode: null, signalCode: null });
  let heedsInterrupt = false;

  const write = (text) => {
    for (const piece of chance.cut(Buffer.from(text))) out(() => living.has(child) && stdout.push(piece));
  };
  const result = (output, failed) => {
    out(() => running.delete(child));
    write(toJsonLine({ type: "result", output, failed }));
  };
  const die = () =>
    out(() => {
      if (!living.delete(child)) return;
      running.delete(child);
      child.exitCode = 1;
      stdout.push(null);
      child.emit("close");
    });
  const run = (line) => {
    count("tool call");
    running.add(child);
    heedsInterrupt = injects("tool hangs", faultRate);
    if (heedsInterrupt || injects("tool hangs and ignores the interrupt", faultRate)) return;
    if (injects("tool crashes", faultRate)) die();
    else if (injects("tool babbles", faultRate)) write("not a message\n");
    else if (line.includes("again()")) result("the same\n", false);
    else result("€ <|end|>\n".repeat(chance.pick([0, 1, 2, 40])), chance.happens(0.1));
  };
  child.stdin = new Writable({ write: (line, _encoding, done) => done(void run(line)) });

  living.add(child);
  if (injects("sandbox fails to start", faultRate)) die();
  else write(toJsonLine({ type: "ready" }));
  return {
    child,
    interrupt: () => heedsInterrupt && result("KeyboardInterrupt", true),
    kill() {
      child.killed = true;
      die();
    },
    ...{ rest() {}, wake() {}, ranOutOfMemory: () => false },
  };
}

/** The real pool, sessions and sandboxes, over simulated guests. */
export function startPython(world, { places, waitSeconds, warm, toolFaultRate }) {
  const [living, running] = [new Set(), new Set()];
  const add = (child) => {
    world.expect(running.add(child).size <= places, `More than ${places} sandboxes run code at once.`);
  };
  const books = { living, running: { add, delete: (child) => running.delete(child) } };
  const start = () => startGuest(world, toolFaultRate, books);
  const launcher = { language: "Python", printer: "print()", limits: LIMITS, diskMb: 1, warm, startBytes: 1, start };
  const pool = new Pool({ sandboxes: places, waitSeconds }, Number.POSITIVE_INFINITY, async () => launcher);
  return {
    tool: { open: (options) => new SandboxSession(pool, options?.key), close: () => pool.close() },
    living,

    /** With no run in progress and no container kept, only spares live, and every place can be had. */
    async checkIdle() {
      world.expect(living.size <= warm, `${living.size} sandboxes live, where ${warm} are kept warm.`);
      const reserved = Array.from({ length: places }, () => pool.reserve());
      const granted = Promise.all(reserved.map((place) => place.granted));
      world.expect(await Promise.race([granted, world.clock.sleep(1)]), "A place for a sandbox has leaked.");
      for (const place of reserved) place.vacate();
    },
  };
}
