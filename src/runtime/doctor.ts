/** Tries each part of the runtime for real, short of loading a model or downloading anything. */
import { existsSync } from "node:fs";
import type { Tool } from "../../tools/tool.ts";
import { readCorrectedGraph } from "../engine/onnx/corrections/correct-export.ts";
import { onDevice } from "../engine/onnx/devices/choose.ts";
import type { Device } from "../engine/onnx/devices/device.ts";
import { describeMissingKernels } from "../engine/onnx/placement.ts";
import { readSignature } from "../engine/onnx/signature.ts";
import { measureRemote } from "../engine/remote/measure.ts";
import { errorMessage } from "../errors.ts";
import type { LoadedSettings } from "../settings/load.ts";
import { listModels } from "../settings/models.ts";
import { TOOL_NAMES } from "../settings/schema.ts";
import { type Database, statement } from "../store/database.ts";
import { Keys } from "../store/keys.ts";
import { LedgerReader } from "../store/ledger-reader.ts";
import { openStore } from "../store/open.ts";
import { findPriceWarning, loadPrices } from "../usage/prices/price-book.ts";
import type { ModelVocabulary } from "../weights/vocabulary.ts";
import { createLog } from "./assemble.ts";
import { connectModel, connectTokenEngine } from "./assemble-remote.ts";
import { createMcpTools, startTool } from "./assemble-tools.ts";
import { findKernels, findLocalExport, findLocalVocabulary } from "./find-export.ts";

export interface Finding {
  readonly part: string;
  /** `off`: the settings do not ask for it, or it is only not there yet. */
  readonly state: "works" | "off" | "fails";
  readonly detail: string;
}

type CheckResult = string | { readonly off: string };

async function runCheck(part: string, attempt: () => Promise<CheckResult>): Promise<Finding> {
  try {
    const result = await attempt();
    return typeof result === "string"
      ? { part, state: "works", detail: result }
      : { part, state: "off", detail: result.off };
  } catch (error) {
    return { part, state: "fails", detail: errorMessage(error) };
  }
}

const checkTool = (tool: Tool): Promise<string> => tool.check().finally(() => tool.close());

/** Returns the name that the model is priced by. */
async function* checkLocalEngine(settings: LoadedSettings): AsyncGenerator<Finding, string> {
  let kind: Device["kind"] = settings.device === "auto" ? "cpu" : settings.device;
  let name = settings.model;
  yield runCheck("device", () =>
    onDevice(settings.device, async (device, reason) => {
      kind = device.kind;
      return `${kind}: ${device.name}\n${reason}`;
    }),
  );
  yield runCheck("kernels", async () => {
    const kernels = await findKernels(settings, kind);
    if (kernels === undefined) return { off: "They are for the CPU." };
    if (kernels.path === undefined) return { off: describeMissingKernels(kernels.whyNot) };
    return `${kernels.instructionSet}: ${kernels.path}`;
  });
  yield runCheck("model", async () => {
    const files = await findLocalExport(settings, kind);
    if (files === undefined)
      return { off: `${name} is not downloaded. Run \`runtime pull ${name}\`, or try --model demo.` };
    const graph = await readCorrectedGraph(files.graphPath, files.stated, kind);
    readSignature(graph, files.stated);
    name = files.name;
    return [`${name}: ${files.graphPath}`, ...graph.warnings].join("\n");
  });
  return name;
}

async function* checkRemoteEngine(settings: LoadedSettings): AsyncGenerator<Finding, string> {
  let files: ModelVocabulary | undefined;
  yield runCheck("model", async () => {
    files = await findLocalVocabulary(settings);
    if (files !== undefined) return `${files.name}: its tokenizer is ${files.tokenizerPath ?? "built in."}`;
    const { model, engine } = settings;
    return { off: `${model}'s tokenizer is not downloaded. Run \`runtime pull ${model} --engine ${engine}\`.` };
  });
  let name = files?.name ?? settings.model;
  // With no address, the check still runs once, to report that.
  for (const engineUrl of settings.engineUrl.length === 0 ? [[]] : settings.engineUrl.map((url) => [url])) {
    yield runCheck("engine", async () => {
      if (files === undefined) return { off: "It cannot be tried without the tokenizer." };
      const checked = await checkEngine({ ...settings, engineUrl });
      name = checked.name;
      return checked.detail;
    });
  }
  return name;
}

/** A token engine generates one token. A chat server is not asked to, since it may charge for that. */
async function checkEngine(settings: LoadedSettings): Promise<{ name: string; detail: string }> {
  const log = createLog("silent");
  const tokens = settings.engine === "chat" ? undefined : await connectTokenEngine(settings, log);
  const { name, engine, tokenizer } = tokens ?? (await connectModel(settings, log)).model;
  try {
    if (tokens !== undefined) await measureRemote(tokens.engine, tokenizer, 2, 0);
    const detail = `${settings.engine} at ${settings.engineUrl}, with a context of ${engine.contextTokens} tokens.`;
    return { name, detail };
  } finally {
    await Promise.all([engine.close(), tokenizer.close()]);
  }
}

async function* checkModel(settings: LoadedSettings): AsyncGenerator<Finding> {
  const name = yield* (settings.engine === "onnx" ? checkLocalEngine : checkRemoteEngine)(settings);
  yield runCheck("prices", async () => {
    const book = await loadPrices(settings);
    const price = book(name, new Date().toISOString());
    const warning = findPriceWarning(book, name, settings.prices);
    if (price !== undefined) return `${name} is priced from ${price.source}. ${warning ?? ""}`.trim();
    const state = settings.engine === "chat" ? "costs what its provider reports, if it reports a cost" : "is unpriced";
    return { off: `${name} ${state}. ${warning ?? "Give a price with --prices."}` };
  });
}

export async function* runDoctor(settings: LoadedSettings): AsyncGenerator<Finding> {
  for (const model of listModels(settings, process.env)) yield* checkModel(model);
  yield runCheck("database", () => checkDatabase(settings));

  for (const tool of TOOL_NAMES) {
    // No page is shown, so no tokens are counted.
    const finding = await runCheck(tool, async () => checkTool(await startTool(tool, settings, async () => 0)));
    const advice =
      finding.state === "works" ? "Add it to --tools to permit it.\n" : "It is not in --tools, and would not work.\n";
    yield settings.tools.includes(tool) ? finding : { ...finding, state: "off", detail: advice + finding.detail };
  }
  for (const [label, server] of Object.entries(settings.mcpServers)) {
    yield runCheck(`mcp ${label}`, async () => {
      const [[, tool]] = (await createMcpTools({ ...settings, mcpServers: { [label]: server } })) as [[string, Tool]];
      return checkTool(tool);
    });
  }
}

async function checkSqliteFile(database: Database): Promise<void> {
  const [{ quick_check: damage }] = (await database.read(statement("pragma quick_check(1)"))) as [
    { quick_check: string },
  ];
  if (damage !== "ok") throw new Error(`${database.location} is damaged: ${damage}. Restore it from a backup.`);
  await database.write([statement("pragma user_version = 0")]); // It changes nothing, and needs the disk to take a write.
}

async function checkDatabase(settings: LoadedSettings): Promise<string> {
  const isNew = settings.databaseUrl === null && !existsSync(settings.dataDir);
  const database = await openStore(settings);
  try {
    // Even an empty write inserts a receipt row in PostgreSQL, so it checks the permission to write.
    await (database.kind === "sqlite" ? checkSqliteFile(database) : database.write([]));
    const rounds = (await new LedgerReader(database).head())?.sequence ?? 0;
    const keys = (await new Keys(database).list()).length;
    return `${database.location}${isNew ? ", made just now" : ""}: ${rounds} rounds, ${keys} keys.`;
  } finally {
    await database.close();
  }
}
