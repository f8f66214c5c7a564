import { z } from "zod";
import type { Replica } from "../../engine/remote/replica.ts";

const RUNNING = z.object({
  models: z.array(z.object({ name: z.string(), context_length: z.int().min(1).optional() })),
});

/**
 * Ollama lists no context, and cuts a longer prompt in silence. It settles the context when it loads the model, so the
 * model is loaded first. Undefined for any other server.
 */
export async function askOllamaForContext(
  replica: Replica,
  basePath: string,
  model: string,
): Promise<number | undefined> {
  const root = basePath.replace(/\/v1$/, "");
  const listRunning = async (): Promise<z.infer<typeof RUNNING> | undefined> => {
    const call = { path: `${root}/api/ps`, timeoutSeconds: replica.timeouts.connectSeconds };
    return RUNNING.safeParse(await replica.json(call).catch(() => undefined)).data;
  };
  if ((await listRunning()) === undefined) return undefined;
  // Without a prompt, nothing is generated. This also undoes another client's own `num_ctx`.
  await replica.json({ path: `${root}/api/generate`, body: { model, stream: false } });
  const names = [model, `${model}:latest`].map((name) => name.toLowerCase());
  return (await listRunning())?.models.find(({ name }) => names.includes(name.toLowerCase()))?.context_length;
}
