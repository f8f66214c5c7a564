import { type Logger, pino } from "pino";
import { PythonTool } from "../tools/python/python-tool.ts";
import { Agent } from "./agent/agent.ts";
import { type Backend, createBackend } from "./api/backend.ts";
import { CPU } from "./engine/onnx/session.ts";
import { messageOf, RuntimeError } from "./errors.ts";
import { loadModel } from "./model/load-model.ts";
import type { Model } from "./model/model.ts";
import type { LoadedSettings } from "./settings/load.ts";
import { hubFrom } from "./weights/hub.ts";
import { locateModel } from "./weights/locate.ts";
import type { PullContext } from "./weights/pull.ts";

export type DownloadHooks = Pick<PullContext, "confirmDownload" | "onProgress">;

/** Written at once, so that a run's usage is out of the process before its client hears of it. */
export const createLog = (level: string): Logger =>
  pino({ level, base: undefined, timestamp: pino.stdTimeFunctions.isoTime }, pino.destination({ fd: 2, sync: true }));

/** Finds the model, then loads it while the sandbox starts. */
export async function assemble(settings: LoadedSettings, hooks: DownloadHooks, log: Logger): Promise<Backend> {
  const { modelsDir, context: contextTokens, slots, threads, limits } = settings;
  const files = await locateModel(settings.model, { ...hooks, modelsDir, hub: hubFrom(process.env) });
  const python = settings.tools.includes("python") ? new PythonTool(settings.python) : undefined;
  let model: Model;
  try {
    model = await loadModel(files, { placement: CPU, contextTokens, slots, threads });
  } catch (error) {
    await python?.close();
    throw error;
  }

  const tools = new Map(python && [["python" as const, python]]);
  const agent = new Agent({
    model,
    tools,
    limits,
    cacheRule: settings.usage.cachedTokens,
    nowMs: () => performance.now(),
  });
  await python?.ready.catch(async (error: unknown) => {
    await agent.close();
    throw new RuntimeError({
      code: "sandbox_failed",
      problem: messageOf(error),
      remedy: "Reinstall, or pass --tools none.",
    });
  });
  return createBackend(agent, log, () => new Date());
}
