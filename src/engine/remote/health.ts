import type { Logger } from "pino";
import { errorMessage, RuntimeError } from "../../errors.ts";
import { type HttpFailure, isRetryable } from "./failures.ts";
import type { Replica } from "./replica.ts";

export interface HealthOptions {
  /** Requested with GET. A 404 counts as healthy too, since the server has answered. */
  readonly healthPath: string;
  /** A route that answers even while the engine is too busy for `healthPath`. */
  readonly quickPath?: string;
  readonly connectSeconds: number;
  readonly log: Pick<Logger, "info" | "warn">;
  /** Throws if the server is not the expected one. Called at startup, and after a server has been down. */
  vet?(replica: Replica): Promise<void>;
  /** Whether to call `vet` at this check although the server has stayed up. */
  isDueForVetting?(replica: Replica): boolean;
  onDown?(replica: Replica): void;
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
  /** It has sent output since its latest check began. */
  hasAnswered: boolean = false;
  /** Calls that it has dropped since it last passed a check. */
  lostCalls: number = 0;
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

  /** A check that is under way may have had its answer before the event that the caller wants to know about. */
  async checkAgain(): Promise<void> {
    await this.#checking;
    await this.check();
  }

  async #ask(path: string): Promise<void> {
    await this.replica.json({ path, timeoutSeconds: this.#options.connectSeconds }).catch((error: HttpFailure) => {
      // 403 is accepted, since the key may be allowed to generate and nothing else.
      if (error.code === "unavailable" || error.status === 401) throw error;
    });
  }

  /** SGLang's health route waits behind a long prefill, and answers 503 after 20 seconds of that. */
  async #isOnlyBusy({ wasSilent, status }: HttpFailure): Promise<boolean> {
    if (!this.isVetted || !(wasSilent || status === 503)) return false;
    if (this.hasAnswered) return true;
    if (this.fault !== undefined || this.isSuspect) return false;
    // If it has hung instead, the call will time out, and make it suspect.
    if (this.running > 0) return true;
    const { quickPath } = this.#options;
    if (!wasSilent || quickPath === undefined) return false;
    return this.#ask(quickPath).then(
      () => true,
      () => false,
    );
  }

  #markUp(): void {
    if (this.fault !== undefined && this.#wasChecked) this.#options.log.info({ url: this.replica.url }, "engine is up");
    this.fault = undefined;
    this.lostCalls = 0;
  }

  async #check(): Promise<void> {
    const { healthPath, vet, isDueForVetting, onDown, log } = this.#options;
    const { replica } = this;
    this.hasAnswered = false;
    try {
      await this.#ask(healthPath);
      if (this.fault !== undefined || this.isSuspect || isDueForVetting?.(replica)) await vet?.(replica);
      this.#markUp();
      this.isVetted = true;
      this.isSuspect = false;
    } catch (error) {
      if (await this.#isOnlyBusy(error as HttpFailure)) return this.#markUp();
      if (replica.isClosed) return;
      if (this.fault === undefined) log.warn({ url: replica.url, reason: errorMessage(error) }, "engine is down");
      this.fault = error as Error;
      onDown?.(replica);
      this.isVetted &&= error instanceof RuntimeError && isRetryable(error);
    }
  }
}
