/** Does what a tutorial's Markdown tells its reader to do, in an empty folder, with the built `runtime` on the PATH. */
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { marked } from "marked";
import { expect, onTestFinished } from "vitest";
import manifest from "../../package.json";
import { packagePath } from "../../src/package-path.ts";

const DEFAULT_URL = "http://127.0.0.1:8000";

/** In a page's output, `…` stands for part of a line, or on a line of its own for any lines. */
export function fitsShown(printed, shown) {
  const toPattern = (line) =>
    line === "…" ? "(?:.*\n)*" : `${line.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replaceAll("…", ".+")}\n`;
  return new RegExp(`^${shown.split("\n").map(toPattern).join("")}$`).test(printed);
}

function makeWorkplace() {
  const root = mkdtempSync(join(tmpdir(), "runtime-tutorial-"));
  onTestFinished(() => rmSync(root, { recursive: true, force: true }));
  const [cwd, bin] = [join(root, "work"), join(root, "bin")];
  for (const folder of [cwd, bin]) mkdirSync(folder);
  writeFileSync(join(bin, "runtime"), '#!/bin/sh\nexec node "$COMMAND_FILE" "$@"\n', { mode: 0o755 });
  symlinkSync(packagePath("node_modules"), join(root, "node_modules"));
  const env = {
    ...process.env,
    PATH: `${bin}:${process.env.PATH}`,
    COMMAND_FILE: packagePath(manifest.bin.runtime),
    VARIABLES_FILE: join(root, "variables.sh"),
    RUNTIME_DATA_DIR: join(root, "data"),
    RUNTIME_PORT: "0",
  };
  writeFileSync(env.VARIABLES_FILE, "");
  return { cwd, env };
}

/** The reader's first terminal, in which variables last from one block to the next. Rejects if a command fails. */
async function runCommands(commands, workplace) {
  const script = ['source "$VARIABLES_FILE"', "set -aeo pipefail", commands, 'export -p > "$VARIABLES_FILE"'];
  const { stdout } = await promisify(execFile)("bash", ["-c", script.join("\n")], workplace);
  return stdout;
}

/** A terminal of its own. Resolves with the server's address. */
async function startServer(command, workplace) {
  const server = spawn("bash", ["-c", `exec ${command}`], workplace);
  const closed = once(server, "close");
  onTestFinished(async () => {
    server.kill("SIGINT");
    await closed;
  });
  let log = "";
  server.stderr.on("data", (chunk) => (log += chunk));
  for await (const line of createInterface(server.stdout)) {
    const [, url] = /^Ready at (.*)\/v1$/.exec(line) ?? [];
    if (url === undefined) continue;
    server.stdout.resume();
    return url;
  }
  throw new Error(`${command} did not start:\n${log}`);
}

/**
 * Runs each `sh` block, compares each `text` block with what the one before it printed, and saves any other block under
 * the name in its first line. The server takes a free port in place of 8000. Resolves with what each block printed.
 */
export async function followTutorial(name, substitutions = {}) {
  let page = readFileSync(packagePath(`docs/tutorials/${name}.md`), "utf8");
  for (const [written, instead] of Object.entries(substitutions)) {
    expect(page).toContain(written);
    page = page.replaceAll(written, instead);
  }
  const workplace = makeWorkplace();
  const printed = [];
  let url = DEFAULT_URL;
  for (const block of marked.lexer(page).filter(({ type }) => type === "code")) {
    const text = block.text.replaceAll(DEFAULT_URL, url);
    if (block.lang === "text") {
      const difference = `It printed:\n${printed.at(-1)}\nThe page shows:\n${text}\n`;
      expect(fitsShown(printed.at(-1), text), difference).toBe(true);
    } else if (block.lang !== "sh") {
      const [, file] = /^(?:\/\/|#) (\S+)\n/.exec(text);
      writeFileSync(join(workplace.cwd, file), text);
    } else if (text.startsWith("runtime serve")) {
      url = await startServer(text, workplace);
    } else {
      printed.push(await runCommands(text, workplace));
    }
  }
  return printed;
}
