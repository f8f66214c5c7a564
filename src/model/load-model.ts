import type { LoadOptions } from "../engine/onnx/load-options.ts";
import { OnnxEngine } from "../engine/onnx/onnx-engine.ts";
import { type ConnectOptions, connectEngine } from "../engine/remote/connect.ts";
import type { RemoteEngine } from "../engine/remote/remote-engine.ts";
import { Grammars } from "../grammar/grammars.ts";
import { unsupportedModel } from "../weights/errors.ts";
import type { LocatedModel } from "../weights/locate.ts";
import type { ModelVocabulary } from "../weights/vocabulary.ts";
import { NO_CONVERSATION } from "./conversation.ts";
import type { PromptFormat } from "./formats/format.ts";
import { HarmonyFormat, harmonyEncoding } from "./formats/harmony/harmony-format.ts";
import { TemplateFormat } from "./formats/template/template-format.ts";
import type { Model } from "./model.ts";
import { startTokenizer, type Tokenizer } from "./tokenizer/tokenizer.ts";

function chooseFormat(files: ModelVocabulary, tokenizer: Tokenizer): PromptFormat {
  const encoding = harmonyEncoding(tokenizer);
  if (encoding !== undefined) return new HarmonyFormat(encoding, tokenizer.markers.get("<|endoftext|>"));
  const { chatTemplate } = files;
  if (chatTemplate !== undefined) return new TemplateFormat({ ...files, chatTemplate }, tokenizer);
  throw unsupportedModel("it has neither Harmony's control tokens nor a chat template", "Use a chat model.");
}

export function createModelParts(files: ModelVocabulary, tokenizer: Tokenizer): Omit<Model, "engine"> {
  const { temperature = 1, topP = 1, topK = 0 } = files.sampling;
  const [format, grammars] = [chooseFormat(files, tokenizer), new Grammars(tokenizer)];
  return { name: files.name, tokenizer, format, grammars, sampling: { temperature, topP, topK } };
}

type EngineOptions = Omit<LoadOptions, "graphPath" | "stated">;

export async function startEngine(
  files: LocatedModel,
  tokenizer: Tokenizer,
  options: EngineOptions,
): Promise<OnnxEngine> {
  const engine = await OnnxEngine.start({ ...options, graphPath: files.graphPath, stated: files.stated });
  if (tokenizer.size <= engine.facts.vocabulary) return engine;
  await engine.close();
  const reason = `its tokenizer has ${tokenizer.size} tokens, and its graph ${engine.facts.vocabulary}`;
  throw unsupportedModel(reason, "Use the tokenizer.json that belongs to this export.");
}

export async function loadModel(
  files: LocatedModel,
  options: EngineOptions,
): Promise<Model & { readonly engine: OnnxEngine }> {
  const tokenizer = await startTokenizer(files.tokenizerPath);
  let engine: OnnxEngine | undefined;
  try {
    engine = await startEngine(files, tokenizer, options);
    return { ...createModelParts(files, tokenizer), engine };
  } catch (error) {
    await Promise.all([tokenizer.close(), engine?.close()]);
    throw error;
  }
}

/** The first ids after a user's text. Later ones may open reasoning, which a finished turn no longer shows. */
async function findTurnBoundary({ format, tokenizer }: Omit<Model, "engine">): Promise<number[]> {
  const idsFor = (text: string): Promise<number[]> =>
    tokenizer.encode(format.begin({ ...NO_CONVERSATION, turns: [{ kind: "user", text }] }).pieces);
  const [one, other] = await Promise.all([idsFor("a"), idsFor("b")]);
  const start = one.findLastIndex((id, at) => id !== other[at]) + 1;
  return one.slice(start, start + 4);
}

/** Loads a model that is rendered and parsed here, and run by a remote engine. */
export async function loadRemoteModel(
  files: ModelVocabulary,
  options: Pick<ConnectOptions, "kind" | "pool" | "servedAs" | "running" | "maxContextTokens" | "secret">,
): Promise<Model & { readonly engine: RemoteEngine }> {
  const tokenizer = await startTokenizer(files.tokenizerPath);
  try {
    const parts = createModelParts(files, tokenizer);
    const engine = await connectEngine({
      ...{ ...options, name: files.name, statedContextTokens: files.stated.maxPositions },
      ...{ vocabulary: tokenizer, stopIds: parts.format.stopIds, handOver: await findTurnBoundary(parts) },
    });
    return { ...parts, engine, name: options.running?.name ?? parts.name };
  } catch (error) {
    await tokenizer.close();
    throw error;
  }
}
