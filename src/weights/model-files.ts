import { basename, join } from "node:path";
import { z } from "zod";
import { errorMessage } from "../errors.ts";
import { readText } from "../text-file.ts";
import { findMetadataFiles } from "./choose-export.ts";
import { damagedModel } from "./errors.ts";
import { findStatedRope, type StatedRope } from "./stated-rope.ts";

export interface SamplingDefaults {
  readonly temperature?: number;
  readonly topP?: number;
  readonly topK?: number;
}

/** Facts from the configuration files, for where the graph does not state them. */
export interface ModelConfig {
  readonly headSize?: number;
  readonly hiddenSize?: number;
  readonly vocabulary?: number;
  readonly maxPositions?: number;
  readonly isForCuda?: boolean;
  readonly rotary?: StatedRope;
}

/** A model on disk, and what its configuration files say. */
export interface ModelFiles {
  readonly graphPath: string;
  readonly tokenizerPath: string;
  readonly stated: ModelConfig;
  readonly chatTemplate: string | undefined;
  /** The variables, such as `bos_token`, that a chat template may print. */
  readonly templateTokens: Readonly<Record<string, string>>;
  readonly endIds: readonly number[];
  readonly sampling: SamplingDefaults;
}

const size = z.int().positive().nullish();
const ids = z.union([z.int().transform((id) => [id]), z.array(z.int())]).nullish();
const token = z.union([z.string(), z.object({ content: z.string() }).transform((it) => it.content)]).nullish();

const CONFIG = z.looseObject({
  head_dim: size,
  hidden_size: size,
  num_attention_heads: size,
  vocab_size: size,
  max_position_embeddings: size,
  eos_token_id: ids,
});
const GENAI_CONFIG = z.object({
  model: z.object({
    type: z.string().nullish(),
    context_length: size,
    vocab_size: size,
    eos_token_id: ids,
    decoder: z.object({
      head_size: size,
      hidden_size: size,
      session_options: z.object({ provider_options: z.array(z.looseObject({})).nullish() }).nullish(),
    }),
  }),
});
const GENERATION_CONFIG = z.object({
  eos_token_id: ids,
  do_sample: z.boolean().nullish(),
  temperature: z.number().min(0).nullish(),
  top_p: z.number().min(0).max(1).nullish(),
  top_k: z.int().min(0).nullish(),
});
const TOKENIZER_CONFIG = z.object({
  chat_template: z.union([z.string(), z.array(z.object({ name: z.string(), template: z.string() }))]).nullish(),
  bos_token: token,
  eos_token: token,
});

export async function readModelJson<T>(path: string, schema: z.ZodType<T>): Promise<T> {
  try {
    return schema.parse(JSON.parse(await readText(path)));
  } catch (error) {
    throw damagedModel(
      path,
      `cannot be read (${errorMessage(error instanceof z.ZodError ? z.prettifyError(error) : error)})`,
    );
  }
}

/** `graph` and `paths` are relative to `folder`. */
export async function readModelFiles(folder: string, graph: string, paths: readonly string[]): Promise<ModelFiles> {
  const metadata = findMetadataFiles(graph, paths).map((path) => join(folder, path));
  const find = (name: string): string | undefined => metadata.find((path) => basename(path) === name);
  const read = async <T>(name: string, schema: z.ZodType<T>): Promise<T | undefined> => {
    const path = find(name);
    return path === undefined ? undefined : readModelJson(path, schema);
  };

  const tokenizerPath = find("tokenizer.json");
  if (tokenizerPath === undefined) throw damagedModel(join(folder, "tokenizer.json"), "is missing");
  const config = await read("config.json", CONFIG);
  const genai = (await read("genai_config.json", GENAI_CONFIG))?.model;
  const generation = await read("generation_config.json", GENERATION_CONFIG);
  const tokenizer = await read("tokenizer_config.json", TOKENIZER_CONFIG);
  const templatePath = find("chat_template.jinja");
  const templates = templatePath === undefined ? tokenizer?.chat_template : await readText(templatePath);
  const widthPerHead =
    config?.hidden_size && config.num_attention_heads && config.hidden_size / config.num_attention_heads;
  const providers = genai?.decoder.session_options?.provider_options ?? [];

  return {
    graphPath: join(folder, graph),
    tokenizerPath,
    stated: {
      headSize: genai?.decoder.head_size ?? config?.head_dim ?? widthPerHead ?? undefined,
      hiddenSize: config?.hidden_size ?? genai?.decoder.hidden_size ?? undefined,
      vocabulary: genai?.vocab_size ?? config?.vocab_size ?? undefined,
      maxPositions: genai?.context_length ?? config?.max_position_embeddings ?? undefined,
      isForCuda: /cuda/i.test(graph) || providers.some((provider) => "cuda" in provider),
      rotary: findStatedRope(config, genai),
    },
    chatTemplate: Array.isArray(templates)
      ? templates.find(({ name }) => name === "default")?.template
      : (templates ?? undefined),
    templateTokens: { bos_token: tokenizer?.bos_token ?? "", eos_token: tokenizer?.eos_token ?? "" },
    endIds: [generation, genai, config].flatMap((source) => source?.eos_token_id ?? []),
    sampling: {
      temperature: generation?.do_sample === false ? 0 : (generation?.temperature ?? undefined),
      topP: generation?.top_p ?? undefined,
      topK: generation?.top_k ?? undefined,
    },
  };
}
