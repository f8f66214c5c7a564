/** The runtime in a program's own process, with or without its server. */
import { FunctionsTool, type LocalFunction } from "../../tools/functions.ts";
import { checkBind } from "../api/http/access.ts";
import { withOutputText } from "../api/responses/output-text.ts";
import type { ResponseRequest } from "../api/responses/request.ts";
import { finalResponse, streamResponse } from "../api/responses/responses.ts";
import type { ModelResponse, ResponseEvent } from "../api/responses/wire.ts";
import type { ModelCard, Services } from "../api/run/scope.ts";
import { notFound } from "../api/run/wire-errors.ts";
import type { Server } from "../api/server.ts";
import { errorMessage } from "../errors.ts";
import { loadSettings } from "../settings/load.ts";
import type { SettingsInput } from "../settings/schema.ts";
import { assemble, createLog } from "./assemble.ts";
import type { DownloadHooks } from "./find-export.ts";

export type RuntimeOptions = SettingsInput & DownloadHooks;

type RemoteEngine = { readonly engine: Exclude<SettingsInput["engine"], "onnx" | undefined> };

export interface CallOptions {
  /** Cancels the run. Its response then has the status `cancelled`, and the usage so far. */
  readonly signal?: AbortSignal;
  /** The model is offered these beside the request's tools, and the runtime calls them. */
  readonly functions?: readonly LocalFunction[];
}

/** The Responses API in this process. A request that cannot be served rejects with a RuntimeError. */
export interface Runtime<Unknown extends null = never> {
  /** The model that serves a request which names none. */
  readonly model: ModelCard;
  readonly models: readonly ModelCard[];
  respond(request: ResponseRequest, options?: CallOptions): Promise<ModelResponse<Unknown> & { output_text: string }>;
  stream(request: ResponseRequest, options?: CallOptions): AsyncIterable<ResponseEvent<Unknown>>;
  /** The content of a file that python made. */
  readFile(fileId: string): Promise<Uint8Array>;
  /** Cancels the runs in progress, and frees the model and the sandboxes. */
  close(): Promise<void>;
}

/** Resolves when the model is ready. Settled runs are logged only if `logLevel` asks for it. */
export function createRuntime(options: RuntimeOptions & RemoteEngine): Promise<Runtime<null>>;
export function createRuntime(options?: RuntimeOptions): Promise<Runtime>;
export async function createRuntime(options: RuntimeOptions = {}): Promise<Runtime<null>> {
  const { confirmDownload, onProgress, onWarning, ...given } = options;
  const settings = await loadSettings(given, process.env);
  const log = createLog(settings.logLevel ?? "silent");
  const { services } = await assemble(settings, { confirmDownload, onProgress, onWarning }, log);
  const scope = services.forKey(null);
  const stream: Runtime<null>["stream"] = (request, { signal, functions = [] } = {}) =>
    streamResponse(
      scope,
      request,
      signal,
      functions.length === 0 ? undefined : new FunctionsTool(functions, settings.mcp.timeoutSeconds),
    );
  return {
    model: services.models[0].card,
    models: services.models.map(({ card }) => card),
    stream,
    respond: async (request, callOptions) => withOutputText(await finalResponse(stream(request, callOptions))),
    async readFile(fileId: string): Promise<Uint8Array> {
      const file = await scope.files.find(fileId);
      if (file === undefined) throw notFound(`There is no file ${JSON.stringify(fileId)}: it is deleted or expired.`);
      return scope.files.contentOf(file);
    },
    close: services.close,
  };
}

/** Takes the port at once, answers 503 while the model loads, and resolves when it is ready. */
export async function serve(options: RuntimeOptions = {}): Promise<Server> {
  const { confirmDownload, onProgress, onWarning, ...given } = options;
  const settings = await loadSettings(given, process.env);
  const log = createLog(settings.logLevel ?? "info");
  await checkBind(settings.host, settings);
  const { listen } = await import("../api/listen.ts"); // Only a server needs koa.
  let services: Services | undefined;
  const server = await listen(settings.host, settings.port, {
    log,
    cors: settings.cors,
    bodyMb: settings.limits.bodyMb,
    intake: settings.limits,
    drain: settings.drain,
    services: () => services,
  });
  try {
    const assembly = await assemble(settings, { confirmDownload, onProgress, onWarning }, log);
    await assembly.toolsReady().finally(() => {
      services = assembly.services; // After a failure too, so that closing the server frees it.
    });
    async function reloadPrices(): Promise<void> {
      try {
        await assembly.reloadPrices();
        log.info("prices reloaded");
      } catch (error) {
        log.error({ reason: errorMessage(error) }, "prices were not reloaded, and the earlier ones stay");
        throw error;
      }
    }
    return { ...server, reloadPrices };
  } catch (error) {
    await server.close();
    throw error;
  }
}
