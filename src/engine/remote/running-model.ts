import type { Logger } from "pino";
import { RuntimeError } from "../../errors.ts";
import { areOtherModels, identifyGptOss, isTellingName, toBilledName } from "../../model-names.ts";
import type { Replica } from "./replica.ts";

export interface ConfiguredModel {
  readonly name: string;
  /** Its hub repository, which says more than a name such as `small`. */
  readonly repository?: string;
  /** False for the default, which gives way to what the servers run. */
  readonly isGiven: boolean;
}

/** Settles the name that a remote model is served and billed under, and holds every replica to it. */
export class RunningModel {
  name: string;
  #fullName: string | undefined;
  readonly #log: Pick<Logger, "warn">;

  constructor({ name, repository, isGiven }: ConfiguredModel, log: Pick<Logger, "warn">) {
    this.name = name;
    this.#fullName = isGiven ? (repository ?? name) : undefined;
    this.#log = log;
  }

  /** `names` has the name that requests use, then that of its base model, then that of its weights, where known. */
  check(names: readonly (string | null | undefined)[], replica: Replica): void {
    const known = names.filter((name): name is string => Boolean(name));
    const [requested] = known;
    if (requested === undefined) return;
    const running = known.findLast(isTellingName) ?? requested;
    if (this.#fullName === undefined) {
      const gptOss = identifyGptOss(running);
      this.name = gptOss ?? toBilledName(areOtherModels(requested, running) ? running : requested);
      this.#fullName = running;
      if (gptOss === undefined)
        this.#log.warn(
          `The engine's model is billed as ${this.name}, and taken to have gpt-oss's tokenizer. --model names it`,
        );
    } else if (areOtherModels(this.#fullName, running)) {
      throw new RuntimeError({
        code: "engine_mismatch",
        problem: replica.redacted(
          `The engine at ${replica.url} runs ${running}, which would be billed as ${this.name}.`,
        ),
        remedy: "Make --model, --engine-model and every replica name the same model.",
      });
    }
  }
}
