/** The request body of `POST /v1/completions`. */
import { z } from "zod";
import { CHOICE_REQUEST } from "../run/choice-stream.ts";
import { unsupported } from "../run/decode/fields.ts";

const ids = z.array(z.int());

export const COMPLETION_REQUEST = CHOICE_REQUEST.extend({
  prompt: z
    .union([z.string(), ids.min(1), z.array(z.union([z.string(), ids])).min(1)])
    .transform(
      (prompt) =>
        (typeof prompt === "string" || typeof prompt[0] === "number" ? [prompt] : prompt) as (string | number[])[],
    ),
  echo: z.boolean().nullish(),
  logprobs: z.int().min(0).max(20).nullish(),
  best_of: z.int().min(1).nullish(),
  skip_special_tokens: z.boolean().nullish(),
  thinking_token_budget: unsupported("a bare prompt has no answer to open, so use Chat Completions", -1),
  suffix: unsupported("the model cannot fill in a middle", ""),
});

export type CompletionRequest = z.output<typeof COMPLETION_REQUEST>;
