import { randomBytes } from "node:crypto";
import { z } from "zod";
import type { Replica } from "../../engine/remote/replica.ts";
import { type ReplicaOptions, Replicas } from "../../engine/remote/replicas.ts";
import { RunningModel } from "../../engine/remote/running-model.ts";
import { RuntimeError } from "../../errors.ts";
import { modelKey, toBilledName } from "../../model-names.ts";
import type { ModelVocabulary } from "../../weights/vocabulary.ts";
import { NO_CONVERSATION } from "../conversation.ts";
import { createModelParts } from "../load-model.ts";
import type { Model } from "../model.ts";
import { decodeIds, startTokenizer } from "../tokenizer/tokenizer.ts";
import { type ChatModel, wrapForUpstream } from "./chat-model.ts";
import { UpstreamContext } from "./context.ts";
import { askLoadedContext, askOllamaForContext } from "./ollama.ts";
import { ChatUpstream, type UpstreamOptions } from "./upstream.ts";

const USUAL_CONTEXT_TOKENS: number = 32_768;
const NAMES_SHOWN: number = 10;

const tokens = z.int().min(1).optional().catch(undefined);
const LISTED = z.object({
  id: z.string(),
  root: z.string().optional().catch(undefined),
  max_model_len: tokens,
  context_length: tokens,
  context_window: tokens,
  meta: z.object({ n_ctx: tokens }).optional().catch(undefined),
});
const LIST = z.union([z.array(LISTED), z.object({ data: z.array(LISTED) }).transform(({ data }) => data)]);
type Listed = z.infer<typeof LISTED>;

export interface ChatSettings {
  readonly engineModel: string | null;
  readonly context: number | null;
  readonly chat: Omit<UpstreamOptions, "modelOn" | "context" | "opensThinking"> & { readonly sharedCache: boolean };
}

/** A name that the user gave is trusted, since a server need not list all that it serves. */
function chooseModel(list: readonly Listed[], name: string, given: string | null, replica: Replica): Listed {
  const namesakes = list.filter(({ id }) => (given === null ? modelKey(id) === modelKey(name) : id === given));
  const [chosen, rival] = namesakes.length > 0 || given !== null ? namesakes : list;
  if (rival === undefined || given !== null) return chosen ?? { id: given ?? name };
  const ids = (namesakes.length > 0 ? namesakes : list).map(({ id }) => id);
  const some = ids.slice(0, NAMES_SHOWN).join(", ") + (ids.length > NAMES_SHOWN ? " and more" : "");
  const problem = replica.redacted(`The engine at ${replica.url} has no one model that is ${name}. It serves ${some}.`);
  throw new RuntimeError({ code: "invalid_setting", problem, remedy: "Name it with --engine-model." });
}

async function opensThinking({ format, tokenizer }: Pick<Model, "format" | "tokenizer">): Promise<boolean> {
  const { pieces } = format.begin({ ...NO_CONVERSATION, turns: [{ kind: "user", text: "Hi" }] });
  return /<think>\s*$/.test(decodeIds(tokenizer, await tokenizer.encode(pieces)));
}

export async function connectChat(
  files: ModelVocabulary,
  pool: Omit<ReplicaOptions, "healthPath" | "vet">,
  { engineModel, context, chat }: ChatSettings,
  running: RunningModel = new RunningModel({ name: files.name, isGiven: true }, pool.log),
  secret: Uint8Array = randomBytes(32),
): Promise<ChatModel> {
  const basePath = chat.basePath.replace(/\/$/, "");
  const healthPath = `${basePath}/models`;
  const listings = new Map<Replica, Listed>();
  const offered: number[] = [];
  let contextTokens: number | undefined;
  const modelOn = (replica: Replica): string => listings.get(replica)?.id ?? running.name;
  const followed = new UpstreamContext((replica) => askLoadedContext(replica, basePath, modelOn(replica)));
  async function findContext(replica: Replica, listed: Listed): Promise<number | undefined> {
    const stated = listed.max_model_len ?? listed.context_length ?? listed.context_window ?? listed.meta?.n_ctx;
    const loaded = stated === undefined ? await askOllamaForContext(replica, basePath, listed.id) : undefined;
    const isNews = followed.follow(replica, loaded);
    if (isNews && loaded !== undefined && loaded < (context ?? files.stated.maxPositions ?? 0))
      pool.log.warn(`Ollama gives ${listed.id} a context of only ${loaded} tokens. OLLAMA_CONTEXT_LENGTH raises it`);
    return stated ?? loaded;
  }
  /** Chooses once: a server that restarts with another model is still asked for this one, so billing stays right. */
  async function vet(replica: Replica): Promise<void> {
    const known = listings.get(replica);
    if (known !== undefined && followed.isFollowed(replica)) await findContext(replica, known);
    if (known !== undefined) return;
    // The health check has just asked the same, so a failure here says only that there is no such route.
    const reply = await replica.json({ path: healthPath, timeoutSeconds: pool.connectSeconds }).catch(() => undefined);
    const listed = chooseModel(LIST.safeParse(reply).data ?? [], running.name, engineModel, replica);
    running.check([listed.id, listed.root], replica);
    const { name } = running;
    if (
      engineModel === null &&
      ![listed.id, listed.root ?? ""].some((id) => modelKey(toBilledName(id)) === modelKey(name))
    )
      pool.log.warn(`The engine's only model, ${listed.id}, is taken for ${name}, and is counted and priced as that`);
    const tokens = await findContext(replica, listed);
    if (tokens !== undefined && tokens < (contextTokens ?? 0) && !followed.isFollowed(replica)) {
      const problem = `The engine at ${replica.url} has a context of ${tokens} tokens, and ${contextTokens} are in use.`;
      throw new RuntimeError({ code: "engine_mismatch", problem, remedy: "Give it as many, or lower --context." });
    }
    if (tokens !== undefined) offered.push(tokens);
    listings.set(replica, listed);
  }
  const replicas = await Replicas.start({
    ...pool,
    healthPath,
    vet,
    isDueForVetting: (replica) => followed.hasShrunk(replica),
    onDown: (replica) => followed.forgetSize(replica),
  });
  const { name } = running;
  const most = offered.length > 0 ? Math.min(...offered) : undefined;
  contextTokens = Math.min(context ?? most ?? files.stated.maxPositions ?? USUAL_CONTEXT_TOKENS, most ?? Infinity);
  followed.start(contextTokens);

  const tokenizer = await startTokenizer(files.tokenizerPath).catch((error: unknown) => {
    replicas.close();
    throw error;
  });
  try {
    const parts = createModelParts(files, tokenizer);
    const options = { ...chat, basePath, context: followed, modelOn, opensThinking: await opensThinking(parts) };
    const engine = new ChatUpstream(replicas, options);
    const labelSecret = chat.sharedCache ? undefined : secret;
    return { ...parts, isChat: true, name, engine, labelSecret, format: wrapForUpstream(parts.format) };
  } catch (error) {
    replicas.close();
    await tokenizer.close();
    throw error;
  }
}
