import { RuntimeError } from "../errors.ts";

export const damagedModel = (path: string, fault: string): RuntimeError =>
  new RuntimeError({
    code: "model_damaged",
    problem: `The model file ${path} ${fault}.`,
    remedy: "Restore it, or for a downloaded model run `runtime pull` with its name, which mends it.",
  });

export const unsupportedModel = (reason: string, remedy?: string): RuntimeError =>
  new RuntimeError({
    code: "model_unsupported",
    problem: `This model cannot be run: ${reason}.`,
    remedy: remedy ?? "Use a decoder exported by onnxruntime-genai's model builder.",
  });

export const unconvertible = (reason: string, remedy?: string): RuntimeError =>
  new RuntimeError({
    code: "model_unsupported",
    problem: `This model cannot be converted: ${reason}.`,
    remedy: remedy ?? "Use an ONNX export, or a gpt-oss, Llama, Mistral, Qwen2 or Qwen3 checkpoint in floats or MXFP4.",
  });

export const notMxfp4 = (): RuntimeError =>
  unconvertible("it has no experts in MXFP4 to read in place", "Leave the precision unset, or use another.");
