import type { KeyScope, ServedModel } from "./scope.ts";
import { SealedNotes, TURN_LIFETIME_MS } from "./sealed-notes.ts";

/** Lets a chat upstream's calls outlast the run. They are stored by model, so that no other provider is sent them. */
export const withCallStore = (scope: KeyScope, model: ServedModel): ServedModel =>
  "isChat" in model ? { ...model, callStore: new SealedNotes(scope, `call/${model.name}`, TURN_LIFETIME_MS) } : model;
