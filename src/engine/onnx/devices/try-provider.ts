import type { Ort, Pointer } from "../c-api.ts";

export type AppendProvider = (ort: Ort, env: Pointer, sessionOptions: Pointer, capture: boolean) => void;

/** Starts a provider as a session would, so that a missing library or an unfit driver shows before a download. */
export function tryProvider(ort: Ort, append: AppendProvider): void {
  const [env, options] = [ort.createEnv(), ort.create("CreateSessionOptions")];
  try {
    append(ort, env, options, false);
  } finally {
    ort.release("SessionOptions", options);
    ort.release("Env", env);
  }
}
