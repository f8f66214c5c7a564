import { z } from "zod";

/** The values of `model_type` that can be converted. Each is tested against transformers. */
export const FAMILY = z.enum(["gpt_oss", "llama", "mistral", "qwen2", "qwen3"]);
