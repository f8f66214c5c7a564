import { LRUCache } from "lru-cache";
import type { ToolSession } from "../../tools/tool.ts";

/** The tool sessions that outlast a run, by the operator's name for each tool. */
export type Container = Map<string, ToolSession>;

export interface ContainerSettings {
  /** How many are kept. The one that has been idle longest is closed first. */
  readonly kept: number;
  readonly idleSeconds: number;
}

export const closeAll = (sessions: Iterable<ToolSession>): Promise<unknown> =>
  Promise.allSettled([...sessions].map((session) => session.close()));

/** Keeps containers between two runs. Each belongs to one key, and serves one run at a time. */
export class Containers {
  readonly settings: ContainerSettings;
  readonly #resting: LRUCache<string, Container>;
  readonly #closing: Set<Promise<unknown>> = new Set();

  constructor(settings: ContainerSettings) {
    this.settings = settings;
    this.#resting = new LRUCache({
      max: Math.max(settings.kept, 1),
      ttl: Math.ceil(settings.idleSeconds * 1000),
      ttlAutopurge: true,
      // "delete" is `take`, after which the container is its run's to close.
      dispose: (container, _name, reason) => reason === "delete" || this.#discard(container),
    });
  }

  /** An empty one, if that container has expired or is in use. */
  take(key: string | null, id: string): Container {
    const name = JSON.stringify([key, id]);
    const container = this.#resting.get(name);
    this.#resting.delete(name);
    return container ?? new Map();
  }

  keep(key: string | null, id: string, container: Container): void {
    if (container.size === 0) return;
    for (const session of container.values()) session.rest?.();
    if (this.settings.kept === 0) this.#discard(container);
    else this.#resting.set(JSON.stringify([key, id]), container);
  }

  async close(): Promise<void> {
    while (this.#resting.pop() !== undefined);
    await Promise.all(this.#closing);
  }

  #discard(container: Container): void {
    const closing: Promise<unknown> = closeAll(container.values()).then(() => this.#closing.delete(closing));
    this.#closing.add(closing);
  }
}
