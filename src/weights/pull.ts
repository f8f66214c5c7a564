import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { chooseGraph, findGraphFiles, findMetadataFiles } from "./choose-export.ts";
import {
  checkConvertible,
  chooseVariant,
  conversionName,
  type GraphChoice,
  type Preferences,
  readConversion,
} from "./conversions.ts";
import { checkpointFiles, holdsCheckpoint } from "./convert/checkpoint.ts";
import { convertCheckpoint } from "./convert/convert.ts";
import { type Precision, RECIPES, type RecipeName } from "./convert/recipe.ts";
import { sizeOnDisk } from "./download.ts";
import { type FetchContext, fetchMissing, totalSize } from "./fetch-files.ts";
import { HUB_FILE, type HubFile } from "./hub.ts";
import { listHubOrCache } from "./hub-cache.ts";
import { type LockContext, whileLocked } from "./lock.ts";
import { type ModelFiles, readModelFiles, readModelJson } from "./model-files.ts";
import type { ModelSize } from "./model-size.ts";
import { readGraphAlone } from "./read-graph.ts";

export const LISTING: string = ".listing.json";
/** The most that is fetched unasked to learn what an export needs. A larger graph has the weights in it. */
const MAX_PREVIEW_BYTES: number = 100e6;

export interface PullContext extends FetchContext, LockContext, Preferences {
  readonly modelsDir: string;
  /** Check a pulled model against the hub, and convert it anew. */
  readonly verify?: boolean;
  /** Throws if a model of this size is no use, before it is fetched. */
  checkSize?(size: ModelSize): void;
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

interface Plan extends GraphChoice {
  readonly folder: string;
  readonly listing: readonly HubFile[];
  readonly metadata: readonly HubFile[];
  readonly weights: readonly HubFile[];
}

async function planFor(
  { repository, convert }: HubModel,
  listing: readonly HubFile[],
  context: PullContext,
): Promise<Plan> {
  const folder = join(context.modelsDir, repository);
  const paths = listing.map((file) => file.path);
  const place = { what: `the repository ${repository}`, paths, source: folder, home: folder };
  const choice = await chooseVariant(place, { ...context, precision: context.precision ?? convert });
  const among = (wanted: readonly string[]): HubFile[] => listing.filter((file) => wanted.includes(file.path));
  const weights = among(choice.precision === undefined ? findGraphFiles(choice.graph, paths) : checkpointFiles(paths));
  return { ...choice, folder, listing, metadata: among(findMetadataFiles(choice.graph, paths)), weights };
}

/** Plans from the file listing that the last pull saved. */
async function planOnDisk(model: HubModel, context: PullContext): Promise<Plan | undefined> {
  const path = join(context.modelsDir, model.repository, LISTING);
  const listing = await readModelJson(path, z.array(HUB_FILE)).catch(() => undefined);
  return listing && planFor(model, listing, context);
}

async function areOnDisk(folder: string, files: readonly HubFile[]): Promise<boolean> {
  for (const file of files) if ((await sizeOnDisk(join(folder, file.path))) !== file.size) return false;
  return true;
}

const readPlannedFiles = ({ folder, graph, precision, metadata }: Plan): Promise<ModelFiles> =>
  precision === undefined
    ? readModelFiles(
        folder,
        graph,
        metadata.map((file) => file.path),
      )
    : readConversion(folder, precision);

/** A model that is all there is used without asking the hub. One that is read in place needs its checkpoint too. */
export async function findPulled(model: HubModel, context: PullContext): Promise<ModelFiles | undefined> {
  const plan = await planOnDisk(model, context);
  if (plan === undefined || (await sizeOnDisk(join(plan.folder, plan.graph))) === undefined) return undefined;
  const readsWeights = plan.precision === undefined || RECIPES[plan.precision].readsInPlace;
  const needed = [...plan.metadata, ...(readsWeights ? plan.weights : [])];
  return (await areOnDisk(plan.folder, needed)) ? readPlannedFiles(plan) : undefined;
}

async function planPull(model: HubModel, context: PullContext): Promise<Plan> {
  const known = await planOnDisk(model, context);
  // Another precision of a checkpoint that is here needs no network.
  if (known !== undefined && !context.verify && (await areOnDisk(known.folder, [...known.metadata, ...known.weights])))
    return known;
  // The cache may be older than an earlier pull, or hold only part of the repository, so it never replaces its listing.
  const areEnough = (paths: readonly string[]): boolean =>
    known === undefined && (holdsCheckpoint(paths) || chooseGraph(paths, context.device) !== undefined);
  return planFor(model, await listHubOrCache(context.hub, model.repository, areEnough), context);
}

/** Fetches whatever is missing, damaged or out of date, and converts it if it is a checkpoint. */
export async function pull(model: HubModel, context: PullContext): Promise<ModelFiles> {
  const plan = await planPull(model, context);
  return whileLocked(plan.folder, model.repository, context, async (locked) => {
    // The process that this one waited for may have done the work.
    const pulled = context.verify ? undefined : await findPulled(model, context);
    return pulled ?? executePlan(model, plan, locked);
  });
}

async function executePlan(model: HubModel, firstPlan: Plan, context: PullContext): Promise<ModelFiles> {
  const { repository } = model;
  const { folder, listing, metadata, weights } = firstPlan;
  if (firstPlan.precision !== undefined)
    await fetchMissing({ repository, folder, files: metadata }, { ...context, onProgress: undefined });
  // The default precision depends on config.json, which may have come only now.
  const plan = await planFor(model, listing, context);
  const { precision } = plan;
  if (precision === undefined) {
    await checkExportSize(repository, plan, context);
    await fetchMissing({ repository, folder, files: [...metadata, ...weights] }, context);
  } else {
    const converted = await checkConvertible(folder, precision);
    context.checkSize?.(converted);
    await fetchMissing({ repository, folder, files: weights, spareBytes: converted.bytes }, context);
  }
  await writeFile(join(folder, LISTING), JSON.stringify(plan.listing));
  if (precision !== undefined) await convertWithProgress(folder, folder, precision, context);
  return readPlannedFiles(plan);
}

/** An export can take far more memory than its files' size. Its graph tells how much, so that is fetched first. */
async function checkExportSize(repository: string, plan: Plan, context: PullContext): Promise<void> {
  if (context.checkSize === undefined) return;
  const { folder, graph, metadata, weights } = plan;
  const bytes = totalSize(weights);
  context.checkSize({ bytes });

  const files = [...metadata, ...weights.filter(({ path }) => path === graph)];
  // An update that is then declined must not leave a new graph beside the old weights.
  const isUpdate = weights.some(({ path }) => path !== graph && existsSync(join(folder, path)));
  if (isUpdate || totalSize(files) > MAX_PREVIEW_BYTES) return;
  await fetchMissing({ repository, folder, files }, { ...context, onProgress: undefined });
  const { graphPath, stated } = await readPlannedFiles(plan);
  context.checkSize({ bytes, stated, graph: await readGraphAlone(graphPath) });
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
