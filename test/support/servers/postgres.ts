/** A PostgreSQL server of the tests' own. `TEST_POSTGRES` is the folder of its programs. This needs no test runner. */
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import pg from "pg";

export const hasPostgres = Boolean(process.env.TEST_POSTGRES);
export const PASSWORD = "hunter2-xyzzy";
export const POSTGRES = { connections: 10, waitSeconds: 15, leaseSeconds: 15, progressSeconds: 0.5 };

const program = (name) => join(process.env.TEST_POSTGRES, name);
/** It refuses to run as root. */
const USER = process.getuid?.() === 0 ? { uid: 65534, gid: 65534 } : undefined;

async function listening(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

/** One statement, as the server's owner and not through the product. */
export async function query(url, text, values) {
  const client = new pg.Client({ connectionString: url, options: "-c search_path=runtime" });
  client.on("error", () => undefined);
  await client.connect();
  return client
    .query(text, values)
    .then(({ rows }) => rows)
    .finally(() => client.end());
}

export async function startPostgres() {
  const folder = mkdtempSync(join(tmpdir(), "runtime-postgres-"));
  if (USER) chownSync(folder, USER.uid, USER.gid);
  const [data, options] = [join(folder, "data"), { ...USER, cwd: folder, stdio: "pipe" }];
  writeFileSync(join(folder, "password"), PASSWORD, { mode: 0o644 });
  const creation = "--username=ada --pwfile=password --auth=scram-sha-256 --encoding=UTF8 --no-locale --no-sync";
  execFileSync(program("initdb"), [data, ...creation.split(" ")], options);
  const probe = createServer();
  const port = await listening(probe);
  await once(probe.close(), "close");
  const urlOf = (name) => `postgres://ada:${PASSWORD}@127.0.0.1:${port}/${name}`;
  let [child, exited, databases] = [undefined, undefined, 0];
  const kill = () => child.kill("SIGQUIT");

  async function start() {
    child = spawn(program("postgres"), ["-D", data, "-h", "127.0.0.1", "-p", port, "-k", ""], options);
    exited = once(child, "exit");
    let log = "";
    child.stderr.on("data", (text) => (log = (log + text).slice(-4000)));
    while (!(await query(urlOf("postgres"), "select 1").catch(() => undefined)))
      if (await Promise.race([exited, setTimeout(50)])) throw new Error(`PostgreSQL did not start:\n${log}`);
  }
  /** As in a crash: nothing is flushed, and the next start recovers from the log. */
  async function crash() {
    kill();
    await exited;
  }
  process.once("exit", kill);
  await start();
  return {
    ...{ start, crash, pid: () => child.pid },
    /** The URL of a new, empty database. */
    async create(clauses = "") {
      const name = `test_${++databases}`;
      await query(urlOf("postgres"), `create database ${name} ${clauses}`);
      return urlOf(name);
    },
    async close() {
      process.off("exit", kill);
      await crash();
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

/** A way to the database that can fail. */
export async function unreliable(url) {
  const sockets = new Set();
  let [isCut, doomed] = [false, undefined];
  const server = createServer((client) => {
    if (isCut) return client.destroy();
    const database = connect(new URL(url).port, "127.0.0.1");
    let [isDeaf, unheard] = [false, ""];
    client.on("data", (bytes) => {
      if (doomed && bytes.includes(doomed)) [isDeaf, doomed] = [true, undefined];
      database.write(bytes);
    });
    database.on("data", (bytes) => {
      if (!isDeaf) return client.write(bytes);
      unheard += bytes.toString("latin1");
      // ReadyForQuery, with no transaction open.
      if (unheard.endsWith("Z\0\0\0\x05I")) client.destroy();
    });
    for (const socket of [client, database]) {
      sockets.add(socket.setNoDelay().on("error", () => undefined));
      socket.on("close", () => [client, database].map((each) => sockets.delete(each.destroy())));
    }
  });
  const cut = () => {
    isCut = true;
    for (const socket of sockets) socket.destroy();
  };
  return {
    url: Object.assign(new URL(url), { port: await listening(server.unref()) }).href,
    cut,
    mend: () => (isCut = false),
    /** The next write that holds this text is committed, and its connection is lost before that is heard. */
    loseReplyTo: (text) => (doomed = text),
    hasLostReply: () => doomed === undefined,
  };
}
