import { RuntimeError } from "../../errors.ts";
import { spellsModel } from "../../model-names.ts";
import type { KeyScope, ServedModel } from "./scope.ts";

/** A longer name is no model's, and is not matched against patterns. */
const MAX_NAME_LENGTH: number = 256;

/** A `*` stands for any text. */
function fitsPattern(name: string, pattern: string): boolean {
  const literals = pattern.split("*").map((part) => part.replace(/[^\w]/g, "\\$&"));
  return new RegExp(`^${literals.join(".*")}$`).test(name);
}

/** From the most exact to the least. */
const MATCHERS: readonly ((name: string, model: ServedModel) => boolean)[] = [
  (name, model) => name === model.name,
  (name, model) => model.names.includes(name),
  (name, model) => spellsModel(name, model.name),
  (name, model) => model.names.some((pattern) => fitsPattern(name, pattern)),
];

export const listAllowedModels = ({ services, allowedModels }: KeyScope): ServedModel[] =>
  services.models.filter((model) => allowedModels?.some((name) => findModel(services.models, name) === model) ?? true);

export function findModel(models: readonly ServedModel[], name: string): ServedModel | undefined {
  if (name.length > MAX_NAME_LENGTH) return undefined;
  return MATCHERS.map((matches) => models.find((model) => matches(name, model))).find(Boolean);
}

/** A request that names no model gets the first that its key may use. */
export function chooseModel(scope: KeyScope, name: string | null | undefined): ServedModel {
  const allowed = listAllowedModels(scope);
  const model = name ? findModel(scope.services.models, name) : (allowed[0] ?? scope.services.models[0]);
  if (model !== undefined && allowed.includes(model)) return model;
  const choices = allowed.map((each) => `"${each.name}"`).join(" or ");
  if (model === undefined) {
    const problem = `The model ${JSON.stringify(name?.slice(0, MAX_NAME_LENGTH))} is not served here.`;
    const remedy = `Use ${choices || "another key"}, or have the operator add that name to the names setting.`;
    throw new RuntimeError({ code: "model_not_found", param: "model", problem, remedy });
  }
  const problem = `The key "${scope.key}" may not use the model "${model.name}".`;
  const remedy = `Use ${choices || "another key"}, or have the operator allow it with \`runtime keys update --models\`.`;
  throw new RuntimeError({ code: "forbidden", param: "model", problem, remedy });
}

/** A remote engine can recover by itself. An in-process engine cannot. */
export const needsRestart = ({ engine, card }: ServedModel): boolean =>
  engine.fault !== undefined && card.placement.device !== "remote";

export function checkEngine(model: ServedModel): void {
  const { fault } = model.engine;
  if (fault === undefined) return;
  const remedy = needsRestart(model) ? "Restart the server." : undefined;
  throw new RuntimeError({ code: "unavailable", problem: `The engine is down: ${fault}`, remedy });
}
