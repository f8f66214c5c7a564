import { EventSourceParserStream } from "eventsource-parser/stream";
import { z } from "zod";
import type { ModelCard } from "../../api/run/scope.ts";
import { RuntimeError } from "../../errors.ts";
import type { CallOptions, ResponseEvent, ResponseRequest, Runtime } from "../../index.ts";
import { networkReason } from "../../weights/hub.ts";

export type ChatRuntime = Omit<Runtime, "respond">;

const ERROR_BODY = z.object({
  error: z.object({ code: z.string(), message: z.string(), param: z.string().nullish() }),
});
const CARD = z.custom<ModelCard>((card) => z.object({ builtin_tools: z.array(z.string()) }).safeParse(card).success);
const MODEL_LIST = z.object({ data: z.tuple([CARD], CARD) });

/** A running server, used as if it were in this process. With `model`, the server must be serving that one. */
export async function connectToServer(
  url: string,
  model: string | undefined,
  apiKey: string | undefined,
): Promise<ChatRuntime> {
  const root = url.replace(/(?:\/v1)?\/*$/, "");
  const secret = encodeURIComponent(apiKey?.trim() ?? ""); // Keeps the header valid. Real keys are unchanged.
  const unreachable = (reason: string): RuntimeError =>
    new RuntimeError({
      code: "server_unreachable",
      problem: `Cannot use the server at ${root}: ${reason}.`,
      remedy: "Check that `runtime serve` is running there, and that --url looks like http://127.0.0.1:8000.",
    });

  async function send(path: string, init?: RequestInit): Promise<Response> {
    const headers = { "content-type": "application/json", ...(secret && { authorization: `Bearer ${secret}` }) };
    const reply = await fetch(root + path, { ...init, headers }).catch((error: unknown) =>
      Promise.reject(unreachable(networkReason(error))),
    );
    if (reply.ok) return reply;
    const error = ERROR_BODY.safeParse(await reply.json().catch(() => undefined)).data?.error;
    if (error === undefined) throw unreachable(`HTTP ${reply.status}`);
    const remedy = reply.status === 401 ? "`runtime chat` takes it from RUNTIME_API_KEY." : undefined;
    throw new RuntimeError({ code: error.code, problem: error.message, remedy, param: error.param ?? undefined });
  }

  async function* stream(request: ResponseRequest, { signal }: CallOptions = {}): AsyncGenerator<ResponseEvent> {
    const body = JSON.stringify({ ...request, stream: true });
    try {
      const reply = await send("/v1/responses", { method: "POST", body, signal });
      for await (const { data } of reply.body
        ?.pipeThrough(new TextDecoderStream())
        .pipeThrough(new EventSourceParserStream()) ?? []) {
        if (data === "[DONE]") return;
        yield JSON.parse(data);
      }
      throw unreachable("the stream ended early");
    } catch (error) {
      if (!signal?.aborted) throw error instanceof RuntimeError ? error : unreachable(networkReason(error));
    }
  }

  const models = MODEL_LIST.safeParse(await (await send("/v1/models")).json().catch(() => undefined)).data?.data;
  if (models === undefined) throw unreachable("it is some other kind of server");
  const card = models.find(({ id }) => id === model) ?? models[0];
  const readFile = async (id: string): Promise<Uint8Array> =>
    new Uint8Array(await (await send(`/v1/files/${encodeURIComponent(id)}/content`)).arrayBuffer());
  return { model: { ...card, id: model ?? card.id }, models, stream, readFile, close: async () => undefined };
}
