import type { Engine, Sampling } from "../engine/engine.ts";
import type { PromptFormat } from "./format.ts";
import type { Grammars } from "./grammar/grammars.ts";
import type { Tokenizer } from "./tokenizer/tokenizer.ts";

export interface Model {
  readonly name: string;
  readonly engine: Engine;
  readonly tokenizer: Tokenizer;
  readonly format: PromptFormat;
  readonly grammars: Grammars;
  /** Used for whatever a request leaves out. */
  readonly sampling: Sampling;
}
