import type { Logger } from "pino";
import { errorMessage, RuntimeError } from "../../errors.ts";
import { type HttpFailure, isRetryable } from "./failures.ts";
import type { Replica } from "./replica.ts";

export interface HealthOptions {
  /** Requested with GET. A 404 counts as healthy too, since the server has answered. */
  readonly healthPath: string;
  readonly connectSeconds: number;
  readonly log: Pick<Logger, "info" | "warn">;
  /** Throws if the server is not the expected one. Called at startup, and after a server has been down. */
  vet?(replica: Replica): Promise<void>;
}

/** The health and load of one replica. */
export class Health {
  readonly replica: Replica;
  /** Why it failed its last check. */
  fault: Error | undefined = new Error("It has not been checked yet.");
  /** It has passed `vet`, and given no wrong answer since. Only vetted replicas are sent prompts. */
  isVetted: boolean = false;
  /** A call to it has failed since its last check. */
  isSuspect: boolean = false;
  /** Calls in progress from this process. */
  running: number = 0;
  /** From its last `Retry-After`: the earliest time to call it again. */
  notBeforeMs: number = 0;
  readonly #options: HealthOptions;
  #checking: Promise<void> | undefined;
  #wasChecked: boolean = false;

  constructor(replica: Replica, options: HealthOptions) {
    this.replica = replica;
    this.#options = options;
  }

  check(): Promise<void> {
    this.#checking ??= this.#check().finally(() => {
      this.#checking = undefined;
      this.#wasChecked = true;
    });
    return this.#checking;
  }

  async #check(): Promise<void> {
    const { healthPath, connectSeconds, vet, log } = this.#options;
    const { replica } = this;
    try {
      await replica.json({ path: healthPath, timeoutSeconds: connectSeconds }).catch((error: HttpFailure) => {
        // 403 is accepted, since the key may be allowed to generate and nothing else.
        if (error.code === "unavailable" || error.status === 401) throw error;
      });
      if (this.fault !== undefined || this.isSuspect) await vet?.(replica);
      if (this.fault !== undefined && this.#wasChecked) log.info({ url: replica.url }, "engine is up");
      this.fault = undefined;
      this.isVetted = true;
      this.isSuspect = false;
    } catch (error) {
      if (replica.isClosed) return;
      if (this.fault === undefined) log.warn({ url: replica.url, reason: errorMessage(error) }, "engine is down");
      this.fault = error as Error;
      this.isVetted &&= error instanceof RuntimeError && isRetryable(error);
    }
  }
}
