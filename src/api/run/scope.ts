/** What the APIs are served from: the services that everything shares, each served model, and one API key's scope. */
import type { Logger } from "pino";
import type { Tool } from "../../../tools/tool.ts";
import type { AgentServices, RunModel } from "../../agent/request.ts";
import type { Auditor } from "../../audit/auditor.ts";
import type { Placement } from "../../engine/onnx/placement.ts";
import type { Approvals } from "../../store/approvals.ts";
import type { Conversations } from "../../store/conversations.ts";
import type { Database } from "../../store/database.ts";
import type { Files } from "../../store/files.ts";
import type { Lists } from "../../store/history/lists.ts";
import type { KeyStorage } from "../../store/history/storage.ts";
import type { Keys } from "../../store/keys.ts";
import type { LedgerReader } from "../../store/ledger-reader.ts";
import type { RefusalCounter } from "../../store/refusals.ts";
import type { Relay } from "../../store/relay.ts";
import type { Responses } from "../../store/responses.ts";
import type { Signer } from "../../usage/receipts/signing.ts";
import type { Metrics } from "../admin/metrics.ts";
import type { StoredItem } from "../responses/input.ts";
import type { LiveResponse } from "../responses/live-response.ts";
import type { ModelResponse, ResponseEvent } from "../responses/wire.ts";
import type { MemoryHold } from "./body-memory.ts";
import type { RunQueue } from "./run-queue.ts";
import type { Seal } from "./seal.ts";
import type { RunTracer, TraceParent } from "./tracer.ts";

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

export type ServedModel = RunModel & {
  readonly card: ModelCard;
  /** Other names that requests may call it by. A `*` stands for any text. */
  readonly names: readonly string[];
};

export interface ApiSettings {
  /** How reasoning is shown. `auto` leaves it to each request. */
  readonly reasoning: "auto" | "raw" | "summary" | "hidden";
  readonly retentionDays: number;
  readonly keepAliveSeconds: number;
  readonly attachmentsMb: number;
  /** The keys of a request's `metadata` that the ledger records. */
  readonly tags: readonly string[];
}

export interface Services extends AgentServices {
  /** The first serves a request that names none. */
  readonly models: readonly [ServedModel, ...ServedModel[]];
  /** The tools that a request may ask for. */
  readonly tools: ReadonlyMap<string, Tool>;
  /** Maps an MCP server's URL to its name in `tools`. */
  readonly mcpLabels: ReadonlyMap<string, string>;
  /** The keys that may use each MCP server, and under `browser`, its folder. Other tools are open to all. */
  readonly toolKeys: ReadonlyMap<string, readonly string[]>;
  readonly settings: ApiSettings;
  readonly limits: AgentServices["limits"] & { readonly conversationMb: number; readonly storageMb: number };
  readonly approvals: Approvals;
  readonly queue: RunQueue;
  readonly database: Database;
  readonly keys: Keys;
  readonly ledger: LedgerReader;
  readonly auditor: Auditor;
  readonly signer: Signer;
  readonly refusals: RefusalCounter;
  readonly metrics: Metrics;
  /** Undefined unless traces are sent somewhere. */
  readonly tracer?: RunTracer;
  readonly relay: Relay<ResponseEvent>;
  /** How long a stored response or file is kept. */
  readonly retentionMs: number;
  /** The stored responses in progress in this process, by id, for all keys. */
  readonly live: Map<string, LiveResponse>;
  now(): Date;
  /** The scope of a caller in this process. */
  forKey(key: string | null): KeyScope;
  /** Settles and stores the runs in progress, and then frees everything. */
  close(): Promise<void>;
}

/** What one API key can reach. Nothing in it shows another key's data. */
export interface KeyScope {
  readonly services: Services;
  /** Null on a server that has no keys. */
  readonly key: string | null;
  /** The names of the models that the key is held to, if it is. */
  readonly allowedModels?: readonly string[] | null;
  /** The project that the request names. It labels usage, and gives no access. */
  readonly project?: string;
  /** A library caller is the operator, whose error messages may include the engine's address. */
  readonly audience: "operator" | "client";
  readonly log: Logger;
  readonly traceParent?: TraceParent;
  readonly seal: Seal;
  readonly responses: Responses<ModelResponse, StoredItem, ResponseEvent>;
  readonly conversations: Conversations<StoredItem>;
  readonly files: Files;
  readonly lists: Lists;
  readonly storage: KeyStorage;
  /** What the request holds in memory. A library caller is not limited. */
  readonly memory?: MemoryHold;
  /** The response that a WebSocket connection holds in memory, with all of its history. */
  readonly unstored?: { readonly id: string; readonly items: readonly StoredItem[] };
}
