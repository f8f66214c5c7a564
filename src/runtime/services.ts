import type { Logger } from "pino";
import { Metrics } from "../api/admin/metrics.ts";
import { serveRemoteRequests } from "../api/responses/cross-process.ts";
import { unixSeconds } from "../api/run/decode/common-fields.ts";
import { RunQueue } from "../api/run/run-queue.ts";
import type { KeyScope, ModelCard, ServedModel, Services } from "../api/run/scope.ts";
import { Seal } from "../api/run/seal.ts";
import { Auditor } from "../audit/auditor.ts";
import type { Placement } from "../engine/onnx/placement.ts";
import { errorMessage } from "../errors.ts";
import { closeModel, type LoadedModel } from "../model/round-source.ts";
import { Approvals } from "../store/approvals.ts";
import { Conversations } from "../store/conversations.ts";
import { Files } from "../store/files.ts";
import { Lists } from "../store/history/lists.ts";
import { KeyStorage } from "../store/history/storage.ts";
import { Keys } from "../store/keys.ts";
import { Lease } from "../store/lease.ts";
import { Ledger } from "../store/ledger.ts";
import { LedgerReader } from "../store/ledger-reader.ts";
import type { StoreSettings } from "../store/open.ts";
import { RefusalCounter } from "../store/refusals.ts";
import { Relay } from "../store/relay.ts";
import { Responses } from "../store/responses.ts";
import { loadSecret } from "../store/secrets.ts";
import { Meter } from "../usage/meter.ts";
import type { PriceBook } from "../usage/prices/price-book.ts";
import { Signer } from "../usage/receipts/signing.ts";

const DAY_MS: number = 86_400_000;
const SWEEP_EVERY_MS: number = 3_600_000;

type Given = "tools" | "mcpLabels" | "containers" | "settings" | "toolKeys" | "tracer" | "database" | "now" | "nowMs";

export interface ModelParts extends Pick<ServedModel, "cacheRule" | "names"> {
  readonly model: LoadedModel;
  readonly placement: Placement;
}

export interface ServiceParts extends Pick<Services, Given> {
  /** At least one. */
  readonly models: readonly ModelParts[];
  readonly limits: Services["limits"] & { readonly runs: number };
  pricesFor(model: string): PriceBook;
  /** Where `database` is, for the readers that open it again. */
  readonly storeSettings: StoreSettings;
  readonly log: Logger;
}

/** Takes ownership of `parts`, and closes them if starting fails. */
export async function startServices(parts: ServiceParts): Promise<Services> {
  const { models, pricesFor, log, storeSettings, ...given } = parts;
  const { tools, containers, database, limits, settings, now } = given;
  const lease = new Lease(database);
  const keys = new Keys(database);
  const meter = new Meter({ ledger: new Ledger(database, lease), keys, pricesFor, log, now });
  const queue = new RunQueue(limits.runs, given.nowMs);

  async function stopRunning(): Promise<void> {
    await queue.close();
    await containers.close();
    const closing = [meter, ...tools.values()].map((part) => part.close());
    await Promise.all([...closing, ...models.map(({ model }) => closeModel(model))]);
  }

  const starting = Promise.all([
    loadSecret(database, "reasoning"),
    Signer.load(database),
    lease.take(),
    meter.recover(),
  ]);
  const [secret, signer] = await starting.catch(async (error: unknown) => {
    await stopRunning();
    await database.close();
    throw error;
  });
  const nowMs = (): number => now().getTime();
  const retentionMs = settings.retentionDays * DAY_MS;
  const store = { database, lease, nowMs, retentionMs, running: new Set<string>(), lost: new Set<string>() };
  const forKey = (key: string | null): KeyScope => ({
    ...{ services, key, log },
    audience: "operator",
    seal: new Seal(secret, key ?? ""),
    responses: new Responses(store, key ?? ""),
    conversations: new Conversations(database, key ?? "", nowMs),
    files: new Files(database, key ?? "", nowMs),
    lists: new Lists(database, key ?? "", nowMs),
    storage: new KeyStorage(database, key, limits.storageMb),
  });
  const services: Services = {
    ...{ ...given, meter, queue, keys, retentionMs, forKey, close },
    models: models.map((each) => toServedModel(each, given)) as [ServedModel, ...ServedModel[]],
    live: new Map(),
    approvals: new Approvals(database, lease),
    relay: new Relay(database, lease),
    ledger: new LedgerReader(database),
    signer,
    auditor: new Auditor(database, storeSettings, (error) =>
      log.warn({ reason: errorMessage(error) }, "the ledger could not be read for the console"),
    ),
    refusals: new RefusalCounter(database, (error) =>
      log.warn({ reason: errorMessage(error) }, "refused requests were not counted"),
    ),
    metrics: new Metrics(),
  };
  const keyless = forKey(null);
  const stopServingOthers = serveRemoteRequests(keyless);

  const sweep = (): Promise<unknown> =>
    Promise.all([keyless.responses.sweep(), keyless.files.sweep()]).catch((error: unknown) =>
      log.warn({ reason: errorMessage(error) }, "expired responses and files were not removed"),
    );
  let sweeping = sweep();
  const sweeper = setInterval(() => {
    sweeping = sweeping.then(sweep);
  }, SWEEP_EVERY_MS).unref();

  async function close(): Promise<void> {
    clearInterval(sweeper);
    await Promise.all([stopRunning(), sweeping, stopServingOthers()]);
    await services.auditor.close();
    await Promise.all([services.refusals.flush(), given.tracer?.close()]);
    await database.close();
  }
  return services;
}

function toServedModel({ model, placement, ...own }: ModelParts, { tools, now }: Pick<Services, Given>): ServedModel {
  const card: ModelCard = {
    id: model.name,
    object: "model",
    created: unixSeconds(now()),
    owned_by: "harmony-runtime",
    context_window: model.engine.contextTokens,
    builtin_tools: [...tools.keys()],
    native_tools: model.format.knowsTools,
    placement,
  };
  return { ...model, ...own, card };
}
