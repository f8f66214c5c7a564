import { RuntimeError } from "../errors.ts";
import type { RoundGrammar } from "../grammar/plan.ts";
import type { Conversation } from "./conversation.ts";
import type { PromptSegment } from "./formats/format.ts";
import type { Model } from "./model.ts";
import { planRound, withForcedSchema } from "./round-plan.ts";

export interface FirstGrammar {
  readonly grammar?: RoundGrammar;
  /** The keywords of a response format that is not strict, which cannot be enforced. */
  readonly unenforced: readonly string[];
}

/** Compiles a run's first grammar, and refuses any constraint of the run that cannot be enforced. */
export async function prepareFirstGrammar(
  grammars: Model["grammars"],
  conversation: Conversation,
  buildGrammar: PromptSegment["buildGrammar"],
): Promise<FirstGrammar> {
  const plan = planRound(conversation, "first");
  if (plan === undefined) return { unenforced: [] };
  const grammar = buildGrammar(plan);
  if (grammar === undefined) {
    const problem = "An answer that is already begun cannot be held to a schema, a strict tool or a forced call.";
    throw new RuntimeError({ code: "invalid_value", param: "input", problem, remedy: "End with a user message." });
  }
  if (conversation.forced === undefined) return { grammar, unenforced: await grammars.compile(grammar) };

  // A forced call's grammar has no answer. The later grammar is compiled now so that a bad schema fails early.
  const laterPlan = planRound(conversation, "later");
  const later = laterPlan && buildGrammar(laterPlan);
  const unenforced = later === undefined ? [] : await grammars.compile(later);
  const stricterPlan = withForcedSchema(conversation, plan);
  const stricter = stricterPlan && buildGrammar(stricterPlan);
  if (stricter !== undefined && (await isEnforceable(grammars, stricter))) return { grammar: stricter, unenforced };
  await grammars.compile(grammar);
  return { grammar, unenforced };
}

async function isEnforceable(grammars: Model["grammars"], grammar: RoundGrammar): Promise<boolean> {
  try {
    await grammars.compile(grammar);
    return true;
  } catch (error) {
    if (error instanceof RuntimeError) return false;
    throw error;
  }
}
