import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import prettyBytes from "pretty-bytes";
import { z } from "zod";
import { RuntimeError } from "../errors.ts";
import { type DeviceKind, metadataOf, partsOf } from "./choose-export.ts";
import { type Choice, checkConvertible, choose, conversionName, readConversion } from "./conversions.ts";
import { checkpointFiles } from "./convert/checkpoint.ts";
import { convertCheckpoint } from "./convert/convert.ts";
import type { Precision, RecipeName } from "./convert/recipe.ts";
import { download, isIntact, partialPath, sizeOnDisk } from "./download.ts";
import { checkFreeDisk } from "./free-disk.ts";
import { authorization, fileUrl, HUB_FILE, type Hub, type HubFile, listRepository } from "./hub.ts";
import { whileLocked } from "./lock.ts";
import { type ModelFiles, readModelFiles, readModelJson } from "./model-files.ts";
import type { ModelSize } from "./model-size.ts";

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
  /** Convert the model's checkpoint, even if it has an export. */
  readonly precision?: Precision;
  /** Check a pulled model against the hub, and convert it anew. */
  readonly verify?: boolean;
  /** Throws if a model of this size is no use, before it is fetched. */
  checkSize?(size: ModelSize): void;
  confirmDownload?(repository: string, bytes: number): boolean | Promise<boolean>;
  onProgress?(progress: PullProgress): void;
}

export interface Pullable {
  /** Undefined if it is not ready to run. */
  find(): Promise<ModelFiles | undefined>;
  pull(): Promise<ModelFiles>;
}

export interface HubModel {
  readonly repository: string;
  /** The precision, unless the context has one. */
  readonly convert?: Precision;
}

interface Plan extends Choice {
  readonly folder: string;
  readonly listing: readonly HubFile[];
  readonly metadata: readonly HubFile[];
  readonly weights: readonly HubFile[];
}

function planFor({ repository, convert }: HubModel, listing: readonly HubFile[], context: PullContext): Plan {
  const folder = join(context.modelsDir, repository);
  const paths = listing.map((file) => file.path);
  const choice = choose(`the repository ${repository}`, paths, folder, context.device, context.precision ?? convert);
  const among = (wanted: readonly string[]): HubFile[] => listing.filter((file) => wanted.includes(file.path));
  const weights = among(choice.precision === undefined ? partsOf(choice.graph, paths) : checkpointFiles(paths));
  return { ...choice, folder, listing, metadata: among(metadataOf(choice.graph, paths)), weights };
}

/** By the listing of the last pull. */
async function planOnDisk(model: HubModel, context: PullContext): Promise<Plan | undefined> {
  const path = join(context.modelsDir, model.repository, LISTING);
  const listing = await readModelJson(path, z.array(HUB_FILE)).catch(() => undefined);
  return listing && planFor(model, listing, context);
}

async function areOnDisk(folder: string, files: readonly HubFile[]): Promise<boolean> {
  for (const file of files) if ((await sizeOnDisk(join(folder, file.path))) !== file.size) return false;
  return true;
}

const filesOf = ({ folder, graph, precision, metadata }: Plan): Promise<ModelFiles> =>
  precision === undefined
    ? readModelFiles(
        folder,
        graph,
        metadata.map((file) => file.path),
      )
    : readConversion(folder, precision);

/** A model that is all there is used without asking the hub. A conversion no longer needs the checkpoint's weights. */
export async function findPulled(model: HubModel, context: PullContext): Promise<ModelFiles | undefined> {
  const plan = await planOnDisk(model, context);
  if (plan === undefined || (await sizeOnDisk(join(plan.folder, plan.graph))) === undefined) return undefined;
  const needed = [...plan.metadata, ...(plan.precision === undefined ? plan.weights : [])];
  return (await areOnDisk(plan.folder, needed)) ? filesOf(plan) : undefined;
}

/** Fetches whatever is missing, damaged or out of date, and converts it if it is a checkpoint. */
export async function pull(model: HubModel, context: PullContext): Promise<ModelFiles> {
  const { repository } = model;
  // Another precision of a checkpoint that is here needs no network.
  const known = context.verify ? undefined : await planOnDisk(model, context);
  const isHere = known !== undefined && (await areOnDisk(known.folder, [...known.metadata, ...known.weights]));
  const plan = isHere ? known : planFor(model, await listRepository(context.hub, repository), context);
  const { folder, metadata, weights, precision } = plan;
  await whileLocked(folder, repository, async () => {
    if (precision === undefined) {
      context.checkSize?.({ bytes: sum([...metadata, ...weights].map((file) => file.size)) });
      await fetchMissing(repository, folder, [...metadata, ...weights], 0, context);
    } else {
      await fetchMissing(repository, folder, metadata, 0, { ...context, onProgress: undefined });
      const converted = await checkConvertible(folder, precision);
      context.checkSize?.(converted);
      await fetchMissing(repository, folder, weights, converted.bytes, context);
    }
    await writeFile(join(folder, LISTING), JSON.stringify(plan.listing));
    if (precision !== undefined) await convertWithProgress(folder, folder, precision, context);
  });
  return filesOf(plan);
}

export const convertWithProgress = (
  source: string,
  home: string,
  precision: RecipeName,
  { onProgress }: PullContext,
): Promise<void> =>
  convertCheckpoint(source, join(home, conversionName(precision)), precision, {
    onBytes: (doneBytes, totalBytes) => onProgress?.({ stage: "convert", doneBytes, totalBytes }),
  });

const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);

/** `spareBytes` must be free afterwards. */
async function fetchMissing(
  repository: string,
  folder: string,
  files: readonly HubFile[],
  spareBytes: number,
  context: PullContext,
): Promise<void> {
  const missing: HubFile[] = [];
  let neededBytes = 0;
  for (const file of files) {
    const path = join(folder, file.path);
    if (await isIntact(path, file)) continue;
    missing.push(file);
    neededBytes += file.size - ((await sizeOnDisk(partialPath(path, file))) ?? 0);
  }

  await checkFreeDisk(repository, neededBytes + spareBytes, folder);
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
