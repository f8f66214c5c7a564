import type { Engine, Sampling } from "../engine/engine.ts";
import type { Grammars } from "../grammar/grammars.ts";
import type { PromptFormat } from "./formats/format.ts";
import type { Tokenizer } from "./tokenizer/tokenizer.ts";

/** The parts of a model needed to count a prompt's tokens and check that it fits. */
export interface Prompter {
  readonly engine: Pick<Engine, "contextTokens">;
  readonly tokenizer: Tokenizer;
  readonly format: Pick<PromptFormat, "begin" | "knowsTools">;
}

export interface Model {
  readonly name: string;
  readonly engine: Engine;
  readonly tokenizer: Tokenizer;
  readonly format: PromptFormat;
  readonly grammars: Grammars;
  /** Used for whatever a request leaves out. */
  readonly sampling: Sampling;
}
