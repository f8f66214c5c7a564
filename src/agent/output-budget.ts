import { decodeIds, type Tokenizer } from "../model/tokenizer/tokenizer.ts";

/** Few tokens are longer than this, so it bounds how much of a long output has to be tokenized. */
const CHARACTERS_PER_TOKEN: number = 16;
const START_SHARE: number = 3 / 4;
/** Slack, since text may tokenize differently where the pieces are joined. */
const SLACK_TOKENS: number = 4;

const omissionNote = (characters: number, budget: number): string =>
  `\n[... ${characters} characters are left out here, to keep within ${budget} tokens ...]\n`;

/** Cuts the middle out of a tool output that is over budget. The end is kept, since errors usually appear there. */
export async function truncateOutput(tokenizer: Tokenizer, output: string, budgetTokens: number): Promise<string> {
  if (Buffer.byteLength(output) <= budgetTokens) return output;
  const reach = budgetTokens * CHARACTERS_PER_TOKEN;
  const start = await tokenizer.encode([output.slice(0, reach)]);
  if (output.length <= reach && start.length <= budgetTokens) return output;

  const end = output.length <= reach ? start : await tokenizer.encode([output.slice(-reach)]);
  const room =
    budgetTokens - (await tokenizer.encode([omissionNote(output.length, budgetTokens)])).length - SLACK_TOKENS;
  const startTokens = Math.max(Math.floor(room * START_SHARE), 0);
  // A cut may fall inside a character.
  const head = decodeIds(tokenizer, start.slice(0, startTokens)).replace(/\ufffd$/, "");
  const tail = decodeIds(tokenizer, room > startTokens ? end.slice(startTokens - room) : []).replace(
    /^\ufffd{1,3}/,
    "",
  );
  const leftOut = output.length - head.length - tail.length;
  return leftOut <= 0 ? output : head + omissionNote(leftOut, budgetTokens) + tail;
}
