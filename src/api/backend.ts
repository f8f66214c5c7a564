import type { Logger } from "pino";
import type { Agent } from "../agent/agent.ts";
import type { Placement } from "../engine/onnx/placement.ts";
import { messageOf } from "../errors.ts";
import { Conversations } from "../store/conversations.ts";
import type { Database } from "../store/database.ts";
import { Lease } from "../store/lease.ts";
import { Responses } from "../store/responses.ts";
import { secretOf } from "../store/secrets.ts";
import type { StoredItem } from "./responses/input.ts";
import type { LiveResponse } from "./responses/live-response.ts";
import type { ModelResponse, ResponseEvent } from "./responses/wire.ts";
import { Seal } from "./seal.ts";

const DAY_MS: number = 86_400_000;
const SWEEP_EVERY_MS: number = 3_600_000;

/** An entry of `GET /v1/models`. */
export interface ModelCard {
  id: string;
  object: "model";
  created: number;
  owned_by: string;
  context_window: number;
  /** The built-in tools that a request may ask for. */
  builtin_tools: string[];
  /** False when the model's prompt format has no place for tools, so that they can only be described to it. */
  native_tools: boolean;
  placement: Placement;
}

export interface ApiSettings {
  /** How reasoning is shown. `auto` leaves it to each request. */
  readonly reasoning: "auto" | "raw" | "summary" | "hidden";
  readonly retentionDays: number;
  readonly keepAliveSeconds: number;
}

export interface BackendParts {
  readonly agent: Agent;
  readonly database: Database;
  readonly settings: ApiSettings;
  readonly log: Logger;
  now(): Date;
}

/** What the APIs are served from. */
export interface Backend extends BackendParts {
  readonly card: ModelCard;
  readonly seal: Seal;
  readonly responses: Responses<ModelResponse, StoredItem, ResponseEvent>;
  readonly conversations: Conversations<StoredItem>;
  /** The stored responses that this process is making, by id. */
  readonly live: Map<string, LiveResponse>;
  /** Settles and stores the runs in progress, and then frees all the parts. */
  close(): Promise<void>;
}

export const secondsOf = (date: Date): number => Math.floor(date.getTime() / 1000);

export async function createBackend(parts: BackendParts, placement: Placement): Promise<Backend> {
  const { agent, database, settings, log, now } = parts;
  const { model, tools } = agent.parts;
  const card: ModelCard = {
    id: model.name,
    object: "model",
    created: secondsOf(now()),
    owned_by: "harmony-runtime",
    context_window: model.engine.contextTokens,
    builtin_tools: [...tools.keys()],
    native_tools: model.format.knowsTools,
    placement,
  };
  const seal = new Seal(await secretOf(database, "reasoning"));
  const nowMs = (): number => now().getTime();
  const responses: Backend["responses"] = new Responses(
    database,
    new Lease(database, nowMs),
    settings.retentionDays * DAY_MS,
    nowMs,
  );

  const sweep = (): Promise<void> =>
    responses
      .sweep()
      .catch((error: unknown) => log.warn({ reason: messageOf(error) }, "expired responses were not removed"));
  let sweeping = sweep();
  const sweeper = setInterval(() => {
    sweeping = sweeping.then(sweep);
  }, SWEEP_EVERY_MS).unref();

  async function close(): Promise<void> {
    clearInterval(sweeper);
    await Promise.all([agent.close(), sweeping]);
    await database.close();
  }
  return { ...parts, card, seal, responses, conversations: new Conversations(database), live: new Map(), close };
}
