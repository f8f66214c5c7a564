/** `echo` with `logprobs`: a score for every token of the prompt and of the output, as evaluation harnesses read them. */
import { isUtf8 } from "node:buffer";
import { TextDecoder } from "node:util";
import type { TokenScore } from "../../engine/engine.ts";
import { MIN_LOGPROB, type TokenScores } from "../../model/logprobs.ts";
import type { LoadedModel } from "../../model/round-source.ts";
import { spellToken, type Tokenizer } from "../../model/tokenizer/tokenizer.ts";
import { invalid } from "../run/decode/fields.ts";

/** The prompt's first token has no score. */
export interface TextLogprobs {
  readonly tokens: string[];
  readonly token_logprobs: (number | null)[];
  readonly top_logprobs: (Record<string, number> | null)[];
  readonly text_offset: number[];
}

/** A reply is held in memory. This is gpt-oss's whole context with one alternative. */
const MAX_PROMPT_SCORES: number = 262_144;

export function checkScorable(
  { engine }: LoadedModel,
  prompts: readonly (string | readonly number[])[],
  { alternatives, choices }: { readonly alternatives: number; readonly choices: number },
): void {
  if (!("canScorePrompts" in engine && engine.canScorePrompts))
    throw invalid("echo", "this model's engine cannot score a prompt; leave out echo or logprobs");
  // A prompt is billed once for all its choices, and each would compute it again.
  if (choices > 1) throw invalid("n", "it must be 1 with echo and logprobs");
  // A text is not tokenized before its key's limits are checked, and has no more tokens than bytes.
  const tokens = prompts.reduce((sum, it) => sum + (typeof it === "string" ? Buffer.byteLength(it) : it.length), 0);
  if (tokens * (alternatives + 1) <= MAX_PROMPT_SCORES) return;
  const most = Math.floor(MAX_PROMPT_SCORES / (alternatives + 1));
  const limit = `with echo and logprobs ${alternatives}, the prompts may have ${most} ids or bytes of text in all`;
  throw invalid("prompt", `${limit}, and these have ${tokens}; send fewer at once, or lower logprobs`);
}

/** Parts of characters would all read as U+FFFD, and share one key of `top_logprobs`. OpenAI writes them this way. */
function nameToken(tokenizer: Tokenizer, id: number): string {
  const bytes = Buffer.from(spellToken(tokenizer, id));
  return isUtf8(bytes) ? bytes.toString() : `bytes:${bytes.toString("hex").replace(/../g, "\\x$&")}`;
}

/** Encodes one choice's scores. Offsets count the characters of its text, where the prompt's control tokens are spelled. */
export function createScoreEncoder(
  tokenizer: Tokenizer,
  spellsControls: boolean,
): (event: TokenScores) => TextLogprobs {
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  let offset = 0;
  let isInPrompt = true;
  const advance = (id: number): number => {
    const start = offset;
    const bytes = isInPrompt || spellsControls ? spellToken(tokenizer, id) : tokenizer.bytesOf(id);
    offset += [...decoder.decode(bytes, { stream: true })].length;
    return start;
  };
  const toTop = (id: number, { logprob, top }: TokenScore): Record<string, number> =>
    Object.fromEntries(
      [...top, { id, logprob }].map((it) => [nameToken(tokenizer, it.id), Math.max(it.logprob, MIN_LOGPROB)]),
    );
  return ({ isPrompt, tokens }) => {
    // The prompt and the output are decoded apart, so a character that the prompt leaves unfinished ends there.
    if (isInPrompt && !isPrompt) offset += decoder.decode().length;
    isInPrompt = isPrompt;
    return {
      tokens: tokens.map(({ id }) => nameToken(tokenizer, id)),
      token_logprobs: tokens.map(({ score }) => (score ? Math.max(score.logprob, MIN_LOGPROB) : null)),
      top_logprobs: tokens.map(({ id, score }) => (score ? toTop(id, score) : null)),
      text_offset: tokens.map(({ id }) => advance(id)),
    };
  };
}
