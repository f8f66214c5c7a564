import type { JsonObject } from "../../harmony/message.ts";

/** What the body of one message may be. `param` is the request field to name if the rule cannot be enforced. */
export type BodyRule =
  | { readonly kind: "text" }
  | { readonly kind: "json"; readonly schema: JsonObject; readonly param: string }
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

/** A grammar over a round's whole output. */
export interface RoundGrammar {
  /** In xgrammar's EBNF, starting at `root`. */
  readonly ebnf: string;
  /** The control tokens that it allows, by id, each with the one character that stands for it there. */
  readonly controls: ReadonlyMap<number, string>;
  /** The request field to name if it is not enforced. */
  readonly param?: string;
  /** The same grammar as a remote engine reads it, without the stop token. */
  portable?(): string;
}
