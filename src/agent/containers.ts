import { LRUCache } from "lru-cache";
import type { ToolSession } from "../../tools/tool.ts";

/** Tool sessions that outlive a run, by the tool's configured name. */
export type Container = Map<string, ToolSession>;

export interface ContainerSettings {
  /** How many idle containers are kept. The least recently used is closed first. */
  readonly kept: number;
  readonly idleSeconds: number;
}

export const closeSessions = (sessions: Iterable<ToolSession>): Promise<unknown> =>
  Promise.allSettled([...sessions].map((session) => session.close()));

/** Keeps containers between two runs. Each belongs to one key, and serves one run at a time. */
export class Containers {
  readonly settings: ContainerSettings;
  readonly #idle: LRUCache<string, Container>;
  readonly #closing: Set<Promise<unknown>> = new Set();

  constructor(settings: ContainerSettings) {
    this.settings = settings;
    this.#idle = new LRUCache({
      max: Math.max(settings.kept, 1),
      ttl: Math.ceil(settings.idleSeconds * 1000),
      ttlAutopurge: true,
      // Only `take` deletes an entry, and the run then owns the container.
      dispose: (container, _name, reason) => reason === "delete" || this.#discard(container),
    });
  }

  /** Returns an empty container if that one has expired or is in use. */
  take(key: string | null, id: string): Container {
    const name = JSON.stringify([key, id]);
    const container = this.#idle.get(name);
    this.#idle.delete(name);
    return container ?? new Map();
  }

  keep(key: string | null, id: string, container: Container): void {
    if (container.size === 0) return;
    for (const session of container.values()) session.rest?.();
    if (this.settings.kept === 0) this.#discard(container);
    else this.#idle.set(JSON.stringify([key, id]), container);
  }

  async close(): Promise<void> {
    while (this.#idle.pop() !== undefined);
    await Promise.all(this.#closing);
  }

  #discard(container: Container): void {
    const closing: Promise<unknown> = closeSessions(container.values()).then(() => this.#closing.delete(closing));
    this.#closing.add(closing);
  }
}
