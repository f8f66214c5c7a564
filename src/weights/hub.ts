import { HubApiError, listFiles } from "@huggingface/hub";
import { z } from "zod";
import { messageOf, RuntimeError } from "../errors.ts";

export interface Hub {
  readonly url: string;
  readonly token: string | undefined;
  readonly retryWaitsMs?: readonly number[];
}

/** `hash` is a SHA-256 of the content for a large file, and git's SHA-1 of the blob for a small one. */
export const HUB_FILE = z.object({
  path: z.string().refine((path) => path.split(/[/\\]/).every((part) => part !== ".." && part !== ""), "unsafe path"),
  size: z.int().min(0),
  hash: z.string().regex(/^(?:[0-9a-f]{40}|[0-9a-f]{64})$/),
});
export type HubFile = z.infer<typeof HUB_FILE>;

export const hubFrom = (env: NodeJS.ProcessEnv): Hub => ({
  url: (env.HF_ENDPOINT || "https://huggingface.co").replace(/\/+$/, ""),
  token: env.HF_TOKEN || undefined,
});

export const authorization = (hub: Hub): Record<string, string> =>
  hub.token === undefined ? {} : { authorization: `Bearer ${hub.token}` };

export const fileUrl = (hub: Hub, repository: string, path: string): string =>
  `${hub.url}/${repository}/resolve/main/${path.split("/").map(encodeURIComponent).join("/")}`;

/** fetch hides the real reason in `cause`. */
export const networkReason = (error: unknown): string => messageOf((error instanceof Error && error.cause) || error);

export async function listRepository(hub: Hub, repository: string): Promise<HubFile[]> {
  const files: HubFile[] = [];
  try {
    for await (const entry of listFiles({
      repo: repository,
      recursive: true,
      hubUrl: hub.url,
      accessToken: hub.token,
    })) {
      if (entry.type !== "file") continue;
      files.push(HUB_FILE.parse({ path: entry.path, size: entry.size, hash: entry.lfs?.oid ?? entry.oid }));
    }
    return files;
  } catch (error) {
    if (error instanceof HubApiError && [401, 403, 404].includes(error.statusCode)) {
      throw new RuntimeError({
        code: "model_not_found",
        problem: `There is no such folder, and ${hub.url} does not serve the repository ${repository} (HTTP ${error.statusCode}).`,
        remedy: "Check the name, set HF_TOKEN if it is gated, or try --model demo, which needs no download.",
      });
    }
    throw new RuntimeError({
      code: "hub_unreachable",
      problem: `Could not list ${repository} at ${hub.url}: ${networkReason(error)}.`,
      remedy: "Check the network and HF_ENDPOINT, or try --model demo, which needs no download.",
    });
  }
}
