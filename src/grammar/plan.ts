import type { JsonObject } from "../../harmony/message.ts";

/** What the body of one message may be. `param` is the request field to name if the rule cannot be enforced. */
export type BodyRule =
  | { readonly kind: "text" }
  /** `isLenient`, for an answer: keywords that cannot be enforced are left out and reported, and not refused. */
  | { readonly kind: "json"; readonly schema: JsonObject; readonly param: string; readonly isLenient?: boolean }
  | { readonly kind: "regex" | "lark"; readonly source: string; readonly param: string };

export interface CallPlan {
  /** `builtin` is python, which takes free text. So does a client's tool whose body rule is not `json`. */
  readonly kind: "builtin" | "function";
  /** Where Harmony addresses the call: `python`, `functions.add`, `calc.add`. */
  readonly recipient: string;
  /** What a chat template calls the tool: `python`, `add`, `calc.add`. */
  readonly name: string;
  readonly body: BodyRule;
}

/** The ways in which a constrained round may end. The reasoning before that is free. */
export interface RoundPlan {
  /** Undefined when the round must end in a call. */
  readonly answer: BodyRule | undefined;
  readonly calls: readonly CallPlan[];
  /** The reasoning budget is used up, so the round must go straight to its answer or call. */
  readonly isImmediate?: boolean;
}

/** The prompt has opened `<think>`, or the model may open it, or nothing shows that the model knows the tag. */
export type Thinking = "open" | "known" | "unknown";

export interface TemplateLayout {
  readonly kind: "template";
  readonly thinking: Thinking;
  /** The tags that the vocabulary has a token for. */
  readonly tagTokens: readonly string[];
  /** What the model's dialect puts around a call's JSON object. */
  readonly brackets: readonly [open: string, close: string];
}

/** The control tokens that a grammar allows, by id, each with the one character that stands for it there. */
export type GrammarControls = ReadonlyMap<number, string>;

/** What a round's whole output must obey. It is plain data, since translating it is slow and has a thread of its own. */
export interface RoundGrammar {
  readonly plan: RoundPlan;
  /** `answer`: a Harmony round that begins inside its answer. */
  readonly layout: { readonly kind: "harmony" } | { readonly kind: "answer" } | TemplateLayout;
  readonly controls: GrammarControls;
}

export interface EbnfGrammar {
  /** In xgrammar's EBNF, starting at `root`. */
  readonly ebnf: string;
  readonly controls: GrammarControls;
}

/** The request field to name in an error that belongs to no single body rule. */
export const nameField = ({ answer, calls }: RoundPlan): string =>
  calls.length === 0 && answer !== undefined && answer.kind !== "text" ? answer.param : "tools";
