/** The rotary settings that an export's tables should follow. */
import { FAMILY } from "./convert/families.ts";
import { gatherRopeFields, ROPE, type Rope } from "./convert/rotary.ts";

export interface StatedRope {
  readonly rope: Rope;
  /** Where the settings come from, for warnings. */
  readonly source: string;
  /** False where tables that differ may be right: the model could have other settings, or read them another way. */
  readonly isCertain: boolean;
}

interface GenaiModel {
  readonly type?: string | null;
  readonly context_length?: number | null;
  readonly decoder: { readonly hidden_size?: number | null };
}

/** Both of OpenAI's models have these sizes. */
const hasOpenAiSizes = ({ context_length, decoder }: GenaiModel): boolean =>
  context_length === 131_072 && decoder.hidden_size === 2880;

/**
 * onnxruntime-genai's builder writes no config.json, and its genai_config.json has no rotary settings. It does name the
 * family, which for gpt-oss implies them.
 */
export function findStatedRope(
  config: Record<string, unknown> | undefined,
  genai: GenaiModel | undefined,
): StatedRope | undefined {
  if (config !== undefined && (config.rope_theta ?? config.rope_parameters ?? config.rope_scaling) != null) {
    const rope = ROPE.safeParse(gatherRopeFields(config)).data;
    return rope && { rope, source: "its config.json", isCertain: FAMILY.safeParse(config.model_type).success };
  }
  if (genai?.type !== "gptoss") return undefined;
  const rope = ROPE.parse(gatherRopeFields({ model_type: "gpt_oss" }));
  return { rope, source: "gpt-oss's published settings", isCertain: hasOpenAiSizes(genai) };
}
