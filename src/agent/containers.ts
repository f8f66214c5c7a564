import { filterHeaviestKey, type KeyName } from "../../tools/sandbox/shares.ts";
import type { ToolSession } from "../../tools/tool.ts";

export interface Container {
  /** Tool sessions that outlive a run, by the tool's configured name. */
  readonly sessions: Map<string, ToolSession>;
  /** Names the run that used these sessions last. If the store has another, a run has gone on without them. */
  readonly revision?: string;
}

export interface ContainerSettings {
  /** How many idle containers are kept. The key that has the most loses its least recently used one. */
  readonly kept: number;
  readonly idleSeconds: number;
}

interface IdleContainer {
  readonly key: KeyName;
  readonly id: string;
  readonly container: Container;
  readonly expiry: NodeJS.Timeout;
}

export const closeSessions = (sessions: Iterable<ToolSession>): Promise<unknown> =>
  Promise.allSettled([...sessions].map((session) => session.close()));

/** Keeps containers between two runs. Each belongs to one key, and serves one run at a time. */
export class Containers {
  readonly settings: ContainerSettings;
  /** The least recently used is first. */
  readonly #idle: Map<string, IdleContainer> = new Map();
  readonly #closing: Set<Promise<unknown>> = new Set();

  constructor(settings: ContainerSettings) {
    this.settings = settings;
  }

  /** Returns an empty container if that one has expired or is in use. */
  take(key: KeyName, id: string): Container {
    const name = JSON.stringify([key, id]);
    const idle = this.#idle.get(name);
    this.#idle.delete(name);
    clearTimeout(idle?.expiry);
    return idle?.container ?? { sessions: new Map() };
  }

  keep(key: KeyName, id: string, container: Container): void {
    if (container.sessions.size === 0) return;
    for (const session of container.sessions.values()) session.rest?.();
    this.end(key, id);
    const expiry = setTimeout(() => this.end(key, id), this.settings.idleSeconds * 1000).unref();
    this.#idle.set(JSON.stringify([key, id]), { key, id, container, expiry });
    if (this.#idle.size <= this.settings.kept) return;
    const [oldest] = filterHeaviestKey([...this.#idle.values()], () => 1);
    if (oldest !== undefined) this.end(oldest.key, oldest.id);
  }

  /** Closes the container's sessions, if it is idle. */
  end(key: KeyName, id: string): void {
    const sessions = this.take(key, id).sessions.values();
    const closing: Promise<unknown> = closeSessions(sessions).then(() => this.#closing.delete(closing));
    this.#closing.add(closing);
  }

  async close(): Promise<void> {
    for (const { key, id } of this.#idle.values()) this.end(key, id);
    await Promise.all(this.#closing);
  }
}
