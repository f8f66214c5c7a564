import { mkdir, statfs, writeFile } from "node:fs/promises";
import { join } from "node:path";
import prettyBytes from "pretty-bytes";
import lockfile from "proper-lockfile";
import { z } from "zod";
import { RuntimeError } from "../errors.ts";
import { chooseGraph, type DeviceKind, metadataOf, partsOf } from "./choose-export.ts";
import { convertLlama, type Quantisation, readLlamaConfig } from "./convert/llama.ts";
import { download, isIntact, partialPath, sizeOnDisk } from "./download.ts";
import { unsupportedModel } from "./errors.ts";
import { authorization, fileUrl, HUB_FILE, type Hub, type HubFile, listRepository } from "./hub.ts";
import { type ModelFiles, readModelFiles, readModelJson } from "./model-files.ts";

/** A larger download is asked about first. */
const ASK_ABOVE_BYTES: number = 1e9;
const LISTING: string = ".listing.json";

export interface PullProgress {
  readonly stage: "download" | "convert";
  readonly doneBytes: number;
  readonly totalBytes: number;
}

export interface PullContext {
  readonly hub: Hub;
  readonly modelsDir: string;
  readonly device: DeviceKind;
  /** Throws if a model of this size is no use, before it is fetched. */
  checkSize?(bytes: number): void;
  confirmDownload?(repository: string, bytes: number): boolean | Promise<boolean>;
  onProgress?(progress: PullProgress): void;
}

export interface HubModel {
  readonly repository: string;
  /** Convert the repository's safetensors, even if it has an export. */
  readonly convert?: Quantisation;
}

interface Plan {
  readonly graph: string;
  readonly files: readonly HubFile[];
  readonly convert: Quantisation | undefined;
}

function planFor({ repository, convert }: HubModel, listing: readonly HubFile[], device: DeviceKind): Plan {
  const paths = listing.map((file) => file.path);
  const graph = convert === undefined ? chooseGraph(paths, device) : `converted-${convert}/model.onnx`;
  if (graph === undefined) throw unsupportedModel(`the repository ${repository} holds no ONNX export`);
  const weights =
    convert === undefined ? partsOf(graph, paths) : paths.filter((path) => /^[^/]+\.safetensors$/.test(path));
  const wanted = new Set([...metadataOf(graph, paths), ...weights]);
  return { graph, convert, files: listing.filter((file) => wanted.has(file.path)) };
}

const filesOf = (folder: string, plan: Plan): Promise<ModelFiles> =>
  readModelFiles(
    folder,
    plan.graph,
    plan.files.map((file) => file.path),
  );

/** A model that is all there is used without asking the hub. */
export async function findPulled(model: HubModel, context: PullContext): Promise<ModelFiles | undefined> {
  const folder = join(context.modelsDir, model.repository);
  const listing = await readModelJson(join(folder, LISTING), z.array(HUB_FILE)).catch(() => undefined);
  if (listing === undefined) return undefined;
  const plan = planFor(model, listing, context.device);
  for (const file of plan.files) if ((await sizeOnDisk(join(folder, file.path))) !== file.size) return undefined;
  return (await sizeOnDisk(join(folder, plan.graph))) === undefined ? undefined : filesOf(folder, plan);
}

/** Fetches whatever is missing, damaged or out of date. */
export async function pull(model: HubModel, context: PullContext): Promise<ModelFiles> {
  const listing = await listRepository(context.hub, model.repository);
  const plan = planFor(model, listing, context.device);
  const folder = join(context.modelsDir, model.repository);
  context.checkSize?.(sum(plan.files.map((file) => file.size)));
  await mkdir(folder, { recursive: true });
  const unlock = await lockfile.lock(folder, { stale: 60_000 }).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== "ELOCKED") throw error;
    const problem = `Another process is pulling ${model.repository}.`;
    throw new RuntimeError({
      code: "download_busy",
      problem,
      remedy: "Wait for it, or for a minute if it was killed.",
    });
  });
  try {
    await fetchMissing(model.repository, folder, plan, context);
    if (plan.convert !== undefined) {
      const sources = plan.files.filter((file) => file.path.endsWith(".safetensors"));
      const totalBytes = sum(sources.map((file) => file.size));
      await convertLlama({
        config: await readLlamaConfig(join(folder, "config.json")),
        sources: sources.map((file) => join(folder, file.path)),
        graphPath: join(folder, plan.graph),
        quantisation: plan.convert,
        onShare: (share) => context.onProgress?.({ stage: "convert", doneBytes: share * totalBytes, totalBytes }),
      });
    }
    await writeFile(join(folder, LISTING), JSON.stringify(listing));
  } finally {
    await unlock();
  }
  return filesOf(folder, plan);
}

const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);

async function fetchMissing(repository: string, folder: string, plan: Plan, context: PullContext): Promise<void> {
  const missing: HubFile[] = [];
  let neededBytes = 0;
  for (const file of plan.files) {
    const path = join(folder, file.path);
    if (await isIntact(path, file)) continue;
    missing.push(file);
    neededBytes += file.size - ((await sizeOnDisk(partialPath(path, file))) ?? 0);
  }

  // A converted copy is about as large as its source.
  const diskBytes = neededBytes + (plan.convert === undefined ? 0 : sum(plan.files.map((file) => file.size)));
  const { bavail, bsize } = await statfs(folder);
  if (diskBytes > bavail * bsize) {
    throw new RuntimeError({
      code: "disk_full",
      problem: `${repository} needs ${prettyBytes(diskBytes)}, and ${folder} has ${prettyBytes(bavail * bsize)} free.`,
      remedy: "Free some space, or set RUNTIME_MODELS_DIR to a folder on another disk.",
    });
  }
  if (neededBytes > ASK_ABOVE_BYTES && !(await context.confirmDownload?.(repository, neededBytes))) {
    throw new RuntimeError({
      code: "download_declined",
      problem: `${repository} is a download of ${prettyBytes(neededBytes)}, which was not confirmed.`,
      remedy: "Pass --yes to fetch it, or try --model demo, which needs no download.",
    });
  }

  const totalBytes = sum(missing.map((file) => file.size));
  let earlierBytes = 0;
  for (const file of missing) {
    await download({
      file,
      url: fileUrl(context.hub, repository, file.path),
      headers: authorization(context.hub),
      retryWaitsMs: context.hub.retryWaitsMs,
      path: join(folder, file.path),
      onBytes: (bytes) => context.onProgress?.({ stage: "download", doneBytes: earlierBytes + bytes, totalBytes }),
    });
    earlierBytes += file.size;
  }
}
