import { expandVariable, type LoadedSettings, overlay } from "./load.ts";

/** What says which model it is, and where. An entry never inherits these: one provider's key must not go to another. */
const OWN_DEFAULTS = {
  precision: null,
  engine: "onnx",
  engineUrl: [],
  engineKey: null,
  engineModel: null,
  names: [],
} as const;

/** The settings of each served model. The first serves a request that names none. */
export function listModels(settings: LoadedSettings, env: NodeJS.ProcessEnv): [LoadedSettings, ...LoadedSettings[]] {
  const entries = Object.entries(settings.models).map(([model, own]) => {
    const engineKey = own.engineKey && expandVariable(own.engineKey, `models.${model}`, env);
    const base = { ...settings, ...OWN_DEFAULTS, model, isModelGiven: true };
    return overlay(base, { ...own, engineKey }) as LoadedSettings;
  });
  const chosen = settings.isModelGiven ? entries.find(({ model }) => model === settings.model) : undefined;
  const hasOwnModel = settings.isModelGiven || settings.engine !== "onnx";
  const first = chosen ?? (hasOwnModel ? settings : (entries[0] ?? settings));
  const names = first === settings ? first.names : [...first.names, ...settings.names];
  return [{ ...first, names }, ...entries.filter((entry) => entry !== first)];
}
