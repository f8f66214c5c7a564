/** Bugs that the simulation must catch. Each is one change to a built module, made as it loads, and never on disk. */
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { packagePath } from "../../src/package-path.ts";

export const BUGS = [
  {
    name: "a hang-up drops the tokens that were on their way from the engine",
    file: "src/engine/onnx/onnx-engine.js",
    sound: 'if (event.type === "done")\n                    return;',
    broken: 'if (event.type === "done" || signal.aborted) return;',
    symptom: /were produced|the engine admitted/,
  },
  {
    name: "an entry that the disk refused is not tried again",
    file: "src/usage/meter.js",
    sound: "this.#unwritten.set(content, write);",
    broken: "",
    symptom: /round (is )?open/,
  },
  {
    name: "a write that is tried again enters its round twice",
    file: "src/store/sqlite-rounds.js",
    sound: "where exists (select 1 from open_rounds where",
    broken: "where 1 or exists (select 1 from open_rounds where",
    symptom: /UNIQUE|the engine admitted/,
  },
  {
    name: "a rejected draft stays in the cache",
    file: "src/engine/onnx/schedule/job.js",
    sound: "if (this.#draft.shift() === id) {",
    broken: "if (this.#draft.shift() !== undefined && !this.isFinished) {",
    symptom: /logits of another context/,
  },
  {
    name: "a reply grows without taking its room from idle caches",
    file: "src/engine/onnx/scheduler.js",
    sound: "this.#makeRoom();",
    broken: "",
    symptom: /more than the pool|The pool failed/,
  },
  {
    name: "a prompt goes on from a window that is no longer cached",
    file: "src/engine/onnx/packed/kept-windows.js",
    sound: "if (blocks[last - (block - first)] === first)",
    broken: "",
    symptom: /window that is not in the cache/,
  },
  {
    name: "a run does not close the sandbox that it used",
    file: "src/agent/run-tools.js",
    sound: "!lasting.has(tool)",
    broken: "false",
    symptom: /sandbox|waits for ever/,
  },
  {
    name: "Messages counts cached tokens as input too",
    file: "src/api/messages/usage.js",
    sound: "input_tokens: inputTokens - cachedTokens",
    broken: "input_tokens: inputTokens",
    symptom: /the reply and the ledger differ/,
  },
  {
    name: "a round's progress is noted once and never again",
    file: "src/usage/meter.js",
    sound: "this.#following.set(note, this.#ticksPerNote);",
    broken: "",
    symptom: /long before the end/,
  },
];

const moduleOf = (source) => `data:text/javascript,${encodeURIComponent(source)}`;

/** A module for `node --import`. Throws if the product has changed so that the bug has no one place in it. */
export function plantingOf({ name, file, sound, broken }) {
  const path = packagePath(`dist/${file}`);
  const places = readFileSync(path, "utf8").split(sound).length - 1;
  if (places !== 1) throw new Error(`"${name}" has ${places} places in ${file}. Update test/simulation/planted.ts.`);
  const [url, from, to] = [pathToFileURL(path).href, sound, broken].map((text) => JSON.stringify(text));
  const hooks = `export async function load(url, context, next) {
    const loaded = await next(url, context);
    return url === ${url} ? { ...loaded, source: String(loaded.source).replace(${from}, ${to}) } : loaded;
  }`;
  return moduleOf(`import { register } from "node:module"; register(${JSON.stringify(moduleOf(hooks))});`);
}
