import { HubApiError, listFiles } from "@huggingface/hub";
import type { Response } from "undici";
import { z } from "zod";
import { errorMessage, RuntimeError } from "../errors.ts";
import type { Hub } from "./hub-settings.ts";

export const FILE_HASH: RegExp = /^(?:[0-9a-f]{40}|[0-9a-f]{64})$/;
/** What the hub lists for a large file's hash, to somebody who may not download it. */
const MASKED_HASH: RegExp = /^\*+$/;

/** `hash` is a SHA-256 of the content for a large file, and git's SHA-1 of the blob for a small one. */
export const HUB_FILE = z.object({
  path: z.string().refine((path) => path.split(/[/\\]/).every((part) => part !== ".." && part !== ""), "unsafe path"),
  size: z.int().min(0),
  hash: z.string().regex(FILE_HASH, "malformed hash"),
});
export type HubFile = z.infer<typeof HUB_FILE>;

export const fileUrl = (hub: Hub, repository: string, path: string): string =>
  `${hub.url}/${repository}/resolve/main/${path.split("/").map(encodeURIComponent).join("/")}`;

/** fetch hides the real reason in `cause`, and that of a proxy one level further down. */
export function networkReason(error: unknown): string {
  if (error instanceof Error && error.cause) return networkReason(error.cause);
  return errorMessage(error) || String((error as NodeJS.ErrnoException).code);
}

/** The token goes to the hub alone: fetch drops it on a redirect to another origin. */
export async function requestHub(hub: Hub, url: string, headers: Record<string, string>): Promise<Response> {
  if (hub.isOffline) {
    throw new RuntimeError({
      code: "hub_unreachable",
      problem: `The model is not all on disk, and HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE forbids asking ${hub.url}.`,
      remedy: "Unset it, or try --model demo, which needs no download.",
    });
  }
  // Loaded here, so that a model that is on disk starts without them.
  const [{ fetch }, { createProxyDispatcher }] = await Promise.all([import("undici"), import("../../tools/proxy.ts")]);
  const dispatcher = createProxyDispatcher();
  if (hub.token !== undefined) {
    const response = await fetch(url, { dispatcher, headers: { ...headers, authorization: `Bearer ${hub.token}` } });
    if (response.status !== 401) return response;
    // A login that has expired must not stand in the way of a public model.
    await response.body?.cancel();
  }
  return fetch(url, { dispatcher, headers });
}

const loginAdvice = ({ token, tokenSource }: Hub): string =>
  token === undefined
    ? "run `hf auth login` or set HF_TOKEN"
    : `check that the token in ${tokenSource ?? "HF_TOKEN"} is your account's, has not expired and may read the repository`;

export const gatedRepository = (hub: Hub, repository: string, problem: string): RuntimeError =>
  new RuntimeError({
    code: "download_refused",
    problem,
    remedy: `Ask for access at ${hub.url}/${repository}, and once it is granted, ${loginAdvice(hub)}.`,
  });

export async function listRepository(hub: Hub, repository: string): Promise<HubFile[]> {
  const request = (url: string): Promise<Response> => requestHub(hub, url, { accept: "application/json" });
  const entries = listFiles({
    repo: repository,
    recursive: true,
    hubUrl: hub.url,
    fetch: request as unknown as typeof fetch,
  });
  const files: HubFile[] = [];
  try {
    for await (const { type, path, size, lfs, oid } of entries) {
      if (type !== "file") continue;
      if (MASKED_HASH.test(lfs?.oid ?? ""))
        throw gatedRepository(hub, repository, `${repository} is gated, and the hub does not let you download it.`);
      files.push(HUB_FILE.parse({ path, size, hash: lfs?.oid ?? oid }));
    }
    return files;
  } catch (error) {
    throw error instanceof RuntimeError ? error : explainListingError(hub, repository, error);
  }
}

function explainListingError(hub: Hub, repository: string, error: unknown): RuntimeError {
  if (error instanceof HubApiError && [401, 403, 404].includes(error.statusCode)) {
    return new RuntimeError({
      code: "model_not_found",
      problem: `There is no such folder, and ${hub.url} does not serve the repository ${repository} (HTTP ${error.statusCode}).`,
      remedy: `Check the name, or try --model demo, which needs no download. If it is private or gated, ${loginAdvice(hub)}.`,
    });
  }
  const [issue] = error instanceof z.ZodError ? error.issues : [];
  const reason = issue === undefined ? networkReason(error) : `a file's ${issue.path} is refused (${issue.message})`;
  const check = /certificate/i.test(reason)
    ? "Name your proxy's or hub's certificate in NODE_EXTRA_CA_CERTS"
    : "Check the network, HTTPS_PROXY and HF_ENDPOINT";
  return new RuntimeError({
    code: "hub_unreachable",
    problem: `Could not list ${repository} at ${hub.url}: ${reason}.`,
    remedy: `${check}, or try --model demo, which needs no download.`,
  });
}
