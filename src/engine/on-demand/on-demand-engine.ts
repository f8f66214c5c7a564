import { EventEmitter, once } from "node:events";
import { errorMessage, RuntimeError } from "../../errors.ts";
import type { Engine, EngineEvent, Generation } from "../engine.ts";
import type { DeviceMemory, Resident } from "./device-memory.ts";

/** How long a model's runs may go on to further rounds while another model waits for the memory. */
export const TURN_MS: number = 30_000;

export interface OnDemandOptions extends Pick<Engine, "contextTokens" | "isDrafting"> {
  readonly name: string;
  readonly memory: DeviceMemory;
  /** What it takes of that memory when loaded. */
  readonly bytes: number;
  start(): Promise<Engine>;
  onUnload?(): void;
}

/** An engine that loads at its first generation, gives way to others when memory is short, and then loads again. */
export class OnDemandEngine implements Engine, Resident {
  readonly contextTokens: number;
  readonly isDrafting: boolean | undefined;
  /** Only the in-process engine is loaded on demand. */
  readonly canScorePrompts: boolean = true;
  readonly bytes: number;
  readonly #options: OnDemandOptions;
  /** Runs by their signals. These may generate, and those wait for a load. */
  readonly #admitted: Set<AbortSignal> = new Set();
  readonly #waiting: Set<AbortSignal> = new Set();
  readonly #changes: EventEmitter = new EventEmitter().setMaxListeners(0);
  #engine: Engine | undefined;
  #loading: Promise<void> | undefined;
  #generations: number = 0;
  #lastUse: number = 0;
  /** Another model waits for the memory, so no further run is admitted. */
  #isLeaving: boolean = false;

  constructor(options: OnDemandOptions) {
    this.contextTokens = options.contextTokens;
    this.isDrafting = options.isDrafting;
    this.bytes = options.bytes;
    this.#options = options;
  }

  get isLoaded(): boolean {
    return this.#engine !== undefined;
  }

  get isWanted(): boolean {
    return this.#waiting.size > 0;
  }

  get lastUse(): number {
    return this.#admitted.size > 0 ? Infinity : this.#lastUse;
  }

  async *generate(generation: Generation, signal: AbortSignal): AsyncGenerator<EngineEvent> {
    let engine = this.#takeTurn(signal);
    for (; engine === undefined && !signal.aborted; engine = this.#takeTurn(signal)) await this.#waitForLoad(signal);
    if (engine === undefined) return;
    this.#generations += 1;
    try {
      yield* engine.generate(generation, signal);
    } finally {
      this.#generations -= 1;
      this.#changes.emit("change");
    }
  }

  whenUnwanted(): Promise<void> {
    return this.#waitUntil(() => !this.isWanted);
  }

  /** A generation is never cut short. A run that outlasts its turn waits between two rounds, and loses its cache. */
  async giveWayTo(other: Resident): Promise<void> {
    this.#isLeaving = true;
    const turn = setTimeout(() => {
      this.#admitted.clear();
      this.#changes.emit("change");
    }, TURN_MS);
    const isIdle = await Promise.race([this.#whenIdle().then(() => true), other.whenUnwanted().then(() => false)]);
    clearTimeout(turn);
    if (isIdle && other.isWanted) await this.#stop();
    this.#isLeaving = false;
  }

  /** Call after the last run has ended. */
  async close(): Promise<void> {
    await this.#loading?.catch(() => undefined);
    await this.#stop();
  }

  async #whenIdle(): Promise<void> {
    await this.#waitUntil(() => this.#admitted.size === 0);
    // The engine knows when it has generated everything, so a client that has stopped reading holds nobody up.
    await (this.#engine?.whenIdle?.() ?? this.#waitUntil(() => this.#generations === 0));
  }

  async #waitUntil(isTrue: () => boolean): Promise<void> {
    while (!isTrue()) await once(this.#changes, "change");
  }

  /** The engine, if this run may generate now. One that has failed is replaced by the next load. */
  #takeTurn(signal: AbortSignal): Engine | undefined {
    if (signal.aborted || this.#engine === undefined || this.#engine.fault !== undefined) return undefined;
    if (!this.#isLeaving) this.#admit(signal);
    return this.#admitted.has(signal) ? this.#engine : undefined;
  }

  #admit(signal: AbortSignal): void {
    if (this.#admitted.has(signal)) return;
    this.#admitted.add(signal);
    signal.addEventListener("abort", () => {
      this.#admitted.delete(signal);
      this.#lastUse = this.#options.memory.tick();
      this.#changes.emit("change");
    });
  }

  async #waitForLoad(signal: AbortSignal): Promise<void> {
    this.#waiting.add(signal);
    this.#loading ??= this.#options.memory
      .admit(this, () => this.#start())
      .finally(() => {
        this.#loading = undefined;
      });
    try {
      await Promise.race([this.#loading, once(signal, "abort")]);
    } finally {
      this.#waiting.delete(signal);
      this.#changes.emit("change");
    }
  }

  async #start(): Promise<void> {
    const { name, start } = this.#options;
    if (this.#engine?.fault !== undefined) await this.#stop();
    this.#engine ??= await start().catch((error: unknown) => {
      const problem = `${name} could not be loaded. ${errorMessage(error)}`;
      const forClients = `${name} could not be loaded; the server's log has the cause.`;
      throw new RuntimeError({ code: "unavailable", problem, forClients });
    });
    // Admitted at once, or the next model in line could take the memory back before they have run.
    for (const signal of this.#waiting) if (!signal.aborted) this.#admit(signal);
  }

  async #stop(): Promise<void> {
    const engine = this.#engine;
    if (engine === undefined) return;
    this.#engine = undefined;
    await engine.close();
    this.#options.onUnload?.();
  }
}
