import { z } from "zod";
import type { Replica } from "../../engine/remote/replica.ts";

const RUNNING = z.object({
  models: z.array(z.object({ name: z.string(), context_length: z.int().min(1).optional() })),
});

const toRoot = (basePath: string): string => basePath.replace(/\/v1$/, "");

async function listRunning(replica: Replica, basePath: string): Promise<z.infer<typeof RUNNING> | undefined> {
  const call = { path: `${toRoot(basePath)}/api/ps`, timeoutSeconds: replica.timeouts.connectSeconds };
  return RUNNING.safeParse(await replica.json(call).catch(() => undefined)).data;
}

/** Undefined unless Ollama has the model loaded. */
export async function askLoadedContext(replica: Replica, basePath: string, model: string): Promise<number | undefined> {
  const names = [model, `${model}:latest`].map((name) => name.toLowerCase());
  const running = await listRunning(replica, basePath);
  return running?.models.find(({ name }) => names.includes(name.toLowerCase()))?.context_length;
}

/**
 * Ollama lists no context, and cuts a longer prompt in silence. It settles the context when it loads the model, so the
 * model is loaded first. Undefined for any other server.
 */
export async function askOllamaForContext(
  replica: Replica,
  basePath: string,
  model: string,
): Promise<number | undefined> {
  if ((await listRunning(replica, basePath)) === undefined) return undefined;
  // Without a prompt, nothing is generated. This also undoes another client's own `num_ctx`.
  await replica.json({ path: `${toRoot(basePath)}/api/generate`, body: { model, stream: false } });
  return askLoadedContext(replica, basePath, model);
}
