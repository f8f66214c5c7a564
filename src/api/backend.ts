import type { Logger } from "pino";
import { Agent } from "../agent/agent.ts";
import type { AgentParts } from "../agent/request.ts";
import type { Placement } from "../engine/onnx/placement.ts";
import { messageOf } from "../errors.ts";
import { Conversations } from "../store/conversations.ts";
import type { Database } from "../store/database.ts";
import { Files } from "../store/files.ts";
import { Keys } from "../store/keys.ts";
import { Lease } from "../store/lease.ts";
import { Ledger } from "../store/ledger.ts";
import { LedgerReader } from "../store/ledger-reader.ts";
import { Relay } from "../store/relay.ts";
import { Responses } from "../store/responses.ts";
import { secretOf } from "../store/secrets.ts";
import { Meter } from "../usage/meter.ts";
import type { PriceBook } from "../usage/prices/price-book.ts";
import { Metrics } from "./admin/metrics.ts";
import { grantWishes } from "./responses/elsewhere.ts";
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
  /** The tools that the runtime runs, and a request may ask for. */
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
  readonly attachmentsMb: number;
}

export interface BackendParts extends Omit<AgentParts, "meter"> {
  /** The name in `tools` of the MCP server at each address. */
  readonly mcpLabels: ReadonlyMap<string, string>;
  readonly database: Database;
  readonly prices: PriceBook;
  readonly placement: Placement;
  readonly settings: ApiSettings;
  readonly log: Logger;
  now(): Date;
}

/** What the APIs are served from, as one API key sees it. */
export interface Backend extends Pick<BackendParts, "database" | "mcpLabels" | "settings" | "log" | "now"> {
  readonly agent: Agent;
  readonly key: string | null;
  /** A caller in this process is the operator, and may know where the engine is. */
  readonly audience: "operator" | "client";
  forKey(key: string | null): Backend;
  readonly card: ModelCard;
  readonly keys: Keys;
  readonly ledger: LedgerReader;
  readonly metrics: Metrics;
  readonly seal: Seal;
  readonly responses: Responses<ModelResponse, StoredItem, ResponseEvent>;
  readonly relay: Relay<ResponseEvent>;
  readonly conversations: Conversations<StoredItem>;
  readonly files: Files;
  /** How long a stored response or file is kept. */
  readonly retentionMs: number;
  /** The stored responses that this process is making, by id, whoever owns them. */
  readonly live: Map<string, LiveResponse>;
  /** The approvals that requests to this process have taken up, and that the store does not show yet. */
  readonly approving: Set<string>;
  /** Settles and stores the runs in progress, and then frees all the parts. */
  close(): Promise<void>;
}

export const secondsOf = (date: Date): number => Math.floor(date.getTime() / 1000);

/** It takes over the parts, and closes them if it fails. */
export async function createBackend(parts: BackendParts): Promise<Backend> {
  const { model, tools, mcpLabels, database, prices, placement, settings, log, now } = parts;
  const lease = new Lease(database);
  const keys = new Keys(database);
  const meter = new Meter({ ledger: new Ledger(database, lease), keys, prices, log, now });
  const agent = new Agent({ ...parts, meter });
  const [secret] = await Promise.all([secretOf(database, "reasoning"), lease.take(), meter.recover()]).catch(
    async (error: unknown) => {
      await agent.close();
      await database.close();
      throw error;
    },
  );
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
  const nowMs = (): number => now().getTime();
  const retentionMs = settings.retentionDays * DAY_MS;
  const store = { database, lease, nowMs, retentionMs, running: new Set<string>(), lost: new Set<string>() };
  const shared = {
    ...{ agent, database, mcpLabels, settings, retentionMs, log, now, card, keys, close },
    live: new Map(),
    approving: new Set<string>(),
    relay: new Relay<ResponseEvent>(database, lease),
    ledger: new LedgerReader(database),
    metrics: new Metrics(card.id, placement.device === "remote"),
  };
  const forKey = (key: string | null): Backend => ({
    ...shared,
    forKey,
    key,
    audience: "operator",
    seal: new Seal(secret, key ?? ""),
    responses: new Responses(store, key ?? ""),
    conversations: new Conversations(database, key ?? ""),
    files: new Files(database, key ?? "", nowMs),
  });
  const keyless = forKey(null);
  const stopGranting = grantWishes(keyless, keyless.live);

  const sweep = (): Promise<unknown> =>
    Promise.all([keyless.responses.sweep(), keyless.files.sweep()]).catch((error: unknown) =>
      log.warn({ reason: messageOf(error) }, "expired responses and files were not removed"),
    );
  let sweeping = sweep();
  const sweeper = setInterval(() => {
    sweeping = sweeping.then(sweep);
  }, SWEEP_EVERY_MS).unref();

  async function close(): Promise<void> {
    clearInterval(sweeper);
    await Promise.all([agent.close(), sweeping, stopGranting()]);
    await database.close();
  }
  return keyless;
}
