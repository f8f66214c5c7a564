import { RuntimeError } from "../../errors.ts";
import type { Runtime } from "../../index.ts";
import { spellsModel } from "../../model-names.ts";
import { TOOL_NAMES } from "../../settings/schema.ts";
import type { ChatRuntime } from "./remote.ts";

export interface ModelSetup {
  readonly isLocal: boolean;
  /** The tools that the user has named, if they have. */
  readonly namedTools: readonly string[] | undefined;
  readonly hasFiles: boolean;
  /** Starts a runtime here for that model, or connects to the server. */
  open(model: string | undefined, isFirst: boolean): Promise<ChatRuntime>;
}

/** The model that a conversation is with, and the way to another. */
export class ChatModels {
  runtime: ChatRuntime;
  card: Runtime["model"];
  readonly #setup: ModelSetup;
  /** What the runtime was opened with. */
  #opened: string | undefined;

  static async open(setup: ModelSetup, model: string | undefined): Promise<ChatModels> {
    return new ChatModels(setup, await setup.open(model, true), model);
  }

  private constructor(setup: ModelSetup, runtime: ChatRuntime, opened: string | undefined) {
    this.runtime = runtime;
    this.card = runtime.model;
    this.#setup = setup;
    this.#opened = opened;
  }

  get isLocal(): boolean {
    return this.#setup.isLocal;
  }

  /** Tools confuse a model that was not trained on them, so it gets them only if the user asks. */
  get tools(): readonly string[] {
    const { namedTools: named, hasFiles } = this.#setup;
    const permitted = this.card.builtin_tools;
    if (named === undefined) return this.card.native_tools || hasFiles ? permitted : [];
    const isMcp = (name: string): boolean => !TOOL_NAMES.some((builtin) => builtin === name);
    return permitted.filter((name) => named.includes(name) || (named.length > 0 && isMcp(name)));
  }

  /** A model that is not served already is loaded in place of the present one. If that fails, the present one returns. */
  async switchTo(name: string): Promise<void> {
    const served = this.runtime.models.find(({ id }) => spellsModel(name, id));
    if (served !== undefined) {
      this.card = served;
      return;
    }
    if (!this.isLocal || this.card.placement.device === "remote") {
      const problem = `${JSON.stringify(name)} is not served there.`;
      throw new RuntimeError({ code: "model_not_found", problem, remedy: "/model lists those that are." });
    }
    // A misspelt name must not cost the loaded model.
    await (await import("../../weights/locate.ts")).resolveSource(name);
    await this.runtime.close();
    try {
      this.runtime = await this.#setup.open(name, false);
      this.card = this.runtime.model;
      this.#opened = name;
    } catch (error) {
      this.runtime = await this.#setup.open(this.#opened, false);
      throw error;
    }
  }
}
