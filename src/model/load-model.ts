import type { LoadOptions } from "../engine/onnx/load.ts";
import { OnnxEngine } from "../engine/onnx/onnx-engine.ts";
import { unsupportedModel } from "../weights/errors.ts";
import type { LocatedModel } from "../weights/locate.ts";
import type { ModelVocabulary } from "../weights/vocabulary.ts";
import type { PromptFormat } from "./format.ts";
import { Grammars } from "./grammar/grammars.ts";
import { HarmonyFormat, harmonyEncoding } from "./harmony-format.ts";
import type { Model } from "./model.ts";
import { TemplateFormat } from "./template/template-format.ts";
import { startTokenizer, type Tokenizer } from "./tokenizer/tokenizer.ts";

export function formatOf(files: ModelVocabulary, tokenizer: Tokenizer): PromptFormat {
  const encoding = harmonyEncoding(tokenizer);
  if (encoding !== undefined) return new HarmonyFormat(encoding, tokenizer.markers.get("<|endoftext|>"));
  const { chatTemplate } = files;
  if (chatTemplate !== undefined) return new TemplateFormat({ ...files, chatTemplate }, tokenizer);
  throw unsupportedModel("it has neither Harmony's control tokens nor a chat template", "Use a chat model.");
}

export async function loadModel(
  files: LocatedModel,
  options: Omit<LoadOptions, "graphPath" | "stated">,
): Promise<Model & { readonly engine: OnnxEngine }> {
  const tokenizer = await startTokenizer(files.tokenizerPath);
  let engine: OnnxEngine | undefined;
  try {
    engine = await OnnxEngine.start({ ...options, graphPath: files.graphPath, stated: files.stated });
    if (tokenizer.size > engine.facts.vocabulary) {
      const reason = `its tokenizer has ${tokenizer.size} tokens, and its graph ${engine.facts.vocabulary}`;
      throw unsupportedModel(reason, "Use the tokenizer.json that belongs to this export.");
    }
    const format = formatOf(files, tokenizer);
    const { temperature = 1, topP = 1, topK = 0 } = files.sampling;
    const grammars = new Grammars(tokenizer);
    return { name: files.name, engine, tokenizer, format, grammars, sampling: { temperature, topP, topK } };
  } catch (error) {
    await Promise.all([tokenizer.close(), engine?.close()]);
    throw error;
  }
}
