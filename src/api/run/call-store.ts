import type { KeyScope, ServedModel } from "./scope.ts";
import { SealedNotes } from "./sealed-notes.ts";

/** A provider demands a call's signature only until the turn has its answer. */
const LIFETIME_MS: number = 86_400_000;

/** Lets a chat upstream's calls outlast the run. They are stored by model, so that no other provider is sent them. */
export const withCallStore = (scope: KeyScope, model: ServedModel): ServedModel =>
  "isChat" in model ? { ...model, callStore: new SealedNotes(scope, `call/${model.name}`, LIFETIME_MS) } : model;
