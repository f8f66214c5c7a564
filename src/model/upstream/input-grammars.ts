/** A provider takes no grammar, so a custom tool's input is checked here, after it has been written. */
import { CONTROLS, type ControlIds } from "../../../harmony/tokens.ts";
import { answerGrammar } from "../../grammar/harmony-grammar.ts";
import type { RoundGrammar } from "../../grammar/plan.ts";
import type { Callee, ClientTool } from "../conversation.ts";
import type { Model } from "../model.ts";
import { decodeIds } from "../tokenizer/tokenizer.ts";

type Checker = Pick<Model, "tokenizer" | "grammars">;

const QUOTED_TOKENS: number = 12;

/** Ids past the vocabulary, so that any model's tokenizer will do. */
const makeControlIds = ({ tokenizer }: Checker): ControlIds =>
  Object.fromEntries(CONTROLS.map((control, index) => [control, tokenizer.size + index])) as ControlIds;

function findGrammar(model: Checker, callee: Callee | undefined): RoundGrammar | undefined {
  const rule = (callee as ClientTool | undefined)?.rule;
  return rule?.kind === "lark" || rule?.kind === "regex" ? answerGrammar(rule, makeControlIds(model)) : undefined;
}

/** Throws for a grammar that cannot be checked, before anything is spent. */
export async function compileInputGrammars(model: Checker, tools: readonly ClientTool[]): Promise<void> {
  for (const grammar of tools.flatMap((tool) => findGrammar(model, tool) ?? [])) await model.grammars.compile(grammar);
}

/** What to tell the model, if the input breaks the tool's grammar. */
export async function findInputFault(
  model: Checker,
  callee: Callee | undefined,
  input: string,
): Promise<string | undefined> {
  const grammar = findGrammar(model, callee);
  if (grammar === undefined) return undefined;
  const ids = await model.tokenizer.encode([input]);
  const guide = model.grammars.guide(grammar);
  try {
    for (const [at, id] of [...ids, makeControlIds(model).return].entries()) {
      const mask = await guide.allowedAfter(ids[at - 1]);
      if (((mask[id >> 5] ?? 0) >>> (id & 31)) & 1) continue;
      const rest = JSON.stringify(decodeIds(model.tokenizer, ids.slice(at, at + QUOTED_TOKENS)));
      const line = decodeIds(model.tokenizer, ids.slice(0, at)).split("\n").length;
      const place = at === ids.length ? "it ends too soon" : `line ${line} cannot go on with ${rest}`;
      return `the input does not match the tool's grammar: ${place}. Call the tool again.`;
    }
    return undefined;
  } finally {
    guide.close();
  }
}
