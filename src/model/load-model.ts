import { OnnxEngine } from "../engine/onnx/onnx-engine.ts";
import type { EngineOptions } from "../engine/onnx/protocol.ts";
import { unsupportedModel } from "../weights/errors.ts";
import type { LocatedModel } from "../weights/locate.ts";
import type { PromptFormat } from "./format.ts";
import { HarmonyFormat, harmonyEncoding } from "./harmony-format.ts";
import type { Model } from "./model.ts";
import { TemplateFormat } from "./template/template-format.ts";
import { startTokenizer, type Tokenizer } from "./tokenizer/tokenizer.ts";

function formatOf(files: LocatedModel, tokenizer: Tokenizer): PromptFormat {
  const encoding = harmonyEncoding(tokenizer);
  if (encoding !== undefined) return new HarmonyFormat(encoding, tokenizer.markers.get("<|endoftext|>"));
  const { chatTemplate } = files;
  if (chatTemplate !== undefined) return new TemplateFormat({ ...files, chatTemplate }, tokenizer);
  throw unsupportedModel("it has neither Harmony's control tokens nor a chat template", "Use a chat model.");
}

export async function loadModel(
  files: LocatedModel,
  options: Omit<EngineOptions, "graphPath" | "stated">,
): Promise<Model> {
  const tokenizer = await startTokenizer(files.tokenizerPath);
  let engine: OnnxEngine | undefined;
  try {
    const format = formatOf(files, tokenizer);
    engine = await OnnxEngine.start({ ...options, graphPath: files.graphPath, stated: files.stated });
    if (tokenizer.size > engine.vocabulary) {
      const reason = `its tokenizer has ${tokenizer.size} tokens, and its graph ${engine.vocabulary}`;
      throw unsupportedModel(reason, "Use the tokenizer.json that belongs to this export.");
    }
    const { temperature = 1, topP = 1, topK = 0 } = files.sampling;
    return { name: files.name, engine, tokenizer, format, sampling: { temperature, topP, topK } };
  } catch (error) {
    await Promise.all([tokenizer.close(), engine?.close()]);
    throw error;
  }
}
