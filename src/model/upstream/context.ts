import type { Replica } from "../../engine/remote/replica.ts";

/**
 * The context that prompts must fit. Most servers refuse a longer prompt. Ollama cuts it in silence, and may restart
 * with another size at any time, so its size is followed. It never grows past what clients were told at the start.
 */
export class UpstreamContext {
  #startTokens: number = Infinity;
  readonly #ollamas: Map<Replica, number> = new Map();
  readonly #askLoaded: (replica: Replica) => Promise<number | undefined>;

  constructor(askLoaded: (replica: Replica) => Promise<number | undefined>) {
    this.#askLoaded = askLoaded;
  }

  get tokens(): number {
    return Math.min(this.#startTokens, ...this.#ollamas.values());
  }

  start(tokens: number): void {
    this.#startTokens = tokens;
  }

  isFollowed(replica: Replica): boolean {
    return this.#ollamas.has(replica);
  }

  /** Prompts that are too long for it are refused here, so no round would show that it has grown again. */
  hasShrunk(replica: Replica): boolean {
    return Number.isFinite(this.#startTokens) && (this.#ollamas.get(replica) ?? Infinity) < this.#startTokens;
  }

  /** Returns whether that size is news. */
  follow(replica: Replica, tokens: number | undefined): boolean {
    if (tokens === undefined || tokens === this.#ollamas.get(replica)) return false;
    this.#ollamas.set(replica, tokens);
    return true;
  }

  /** A replica that is down limits no other. It is asked again when it is back. */
  forgetSize(replica: Replica): void {
    if (this.isFollowed(replica)) this.#ollamas.set(replica, Infinity);
  }

  /** Asks about the model that the replica has loaded, so call it just after a round. */
  async refresh(replica: Replica): Promise<void> {
    if (this.isFollowed(replica)) this.follow(replica, await this.#askLoaded(replica));
  }
}
