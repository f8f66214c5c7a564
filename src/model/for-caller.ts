import type { Caller } from "../thread-pool.ts";
import type { Model } from "./model.ts";
import type { LoadedModel } from "./round-source.ts";
import { tokenizerForCaller } from "./tokenizer/tokenizer.ts";
import { labelForKey } from "./upstream/cache-label.ts";

/** One request's view of a model. Its work in shared threads takes its key's turns, and ends with its signal. */
export function modelForCaller<M extends LoadedModel>(model: M, caller: Caller): M {
  const tokenizer = tokenizerForCaller(model.tokenizer, caller);
  const shared = model.grammars;
  const grammars: Model["grammars"] = {
    compile: (grammar) => shared.compile(grammar, caller),
    guide: (grammar) => shared.guide(grammar, caller),
    close: () => shared.close(),
  };
  const labelled = "isChat" in model ? labelForKey(model, caller.key) : undefined;
  return { ...model, tokenizer, grammars, ...labelled };
}
