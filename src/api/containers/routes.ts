/** OpenAI's routes for containers. A container is a record of files until a run's call starts a sandbox for it. */
import Router, { type RouterContext } from "@koa/router";
import type { Context, Middleware } from "koa";
import { z } from "zod";
import type { StoredContainer } from "../../store/containers.ts";
import type { StoredFile } from "../../store/files.ts";
import { requireFile } from "../files/routes.ts";
import { type BodyReader, requestBody } from "../http/bodies.ts";
import { toWireList } from "../http/pages.ts";
import { unixSeconds } from "../run/decode/common-fields.ts";
import { unsupported, validate } from "../run/decode/fields.ts";
import { checkStorageRoom } from "../run/key-limits.ts";
import type { KeyScope } from "../run/scope.ts";
import { requireContainer } from "./describe.ts";
import { containerFileRoutes } from "./file-routes.ts";
import { newCreatedContainerId } from "./ids.ts";
import { toUserPath } from "./paths.ts";

const MINUTE_MS: number = 60_000;
const MINUTES_IN_A_YEAR: number = 525_600;
const MAX_FILE_IDS: number = 1000;

const name = z
  .string()
  .regex(/^[^\p{Cc}\p{Cs}]{0,256}$/u, "expected at most 256 characters, and no control characters");

const CREATE = z.object({
  name,
  expires_after: z
    .object({ anchor: z.literal("last_active_at").optional(), minutes: z.int().min(1).max(MINUTES_IN_A_YEAR) })
    .nullish(),
  file_ids: z.array(z.string()).max(MAX_FILE_IDS).nullish(),
  memory_limit: z.literal("1g", "not supported: every container has this server's python.memoryMb").nullish(),
  network_policy: z.object({ type: z.literal("disabled", "not supported: a container has no network") }).nullish(),
  skills: unsupported("there are no skills", []),
});

const PAGE = z.object({
  limit: z.coerce.number().int().min(1).max(100).default(20),
  order: z.enum(["asc", "desc"]).default("desc"),
  after: name.optional(),
  name: name.optional(),
});

const toWireContainer = ({ id, name, created_ms, active_ms, idle_ms }: StoredContainer): object => ({
  id,
  object: "container",
  name,
  status: "running",
  created_at: unixSeconds(new Date(created_ms)),
  last_active_at: unixSeconds(new Date(active_ms)),
  ...(idle_ms !== null && { expires_after: { anchor: "last_active_at", minutes: idle_ms / MINUTE_MS } }),
  network_policy: { type: "disabled" },
});

async function createContainer(scope: KeyScope, body: unknown): Promise<StoredContainer> {
  const { files, services } = scope;
  const { name, expires_after, file_ids } = validate(CREATE, body);
  await checkStorageRoom(scope);
  // By name, since a later file replaces an earlier one.
  const given = new Map<string, StoredFile>();
  for (const [index, fileId] of (file_ids ?? []).entries()) {
    const file = await requireFile(files, fileId, `file_ids[${index}]`);
    given.set(file.name, file);
  }
  const nowMs = services.now().getTime();
  const idle_ms = expires_after ? expires_after.minutes * MINUTE_MS : null;
  const expires_ms = Math.round(nowMs + (idle_ms ?? services.retentionMs));
  const times = { created_ms: nowMs, active_ms: nowMs, expires_ms, idle_ms };
  const container = { id: newCreatedContainerId(), name, ...times, revision: null, tools: "[]" };
  await files.containers.put(container);
  const paths = [...given.values()].map((file) => toUserPath(file.name, file.id));
  if (paths.length > 0) await files.containers.changeFiles(container.id, paths);
  return container;
}

export function containerRoutes(
  { json, loaded }: { readonly json: Middleware; loaded(context: Context): KeyScope },
  readBody: BodyReader,
): Router {
  const containerIn = (context: RouterContext): Promise<StoredContainer> =>
    requireContainer(loaded(context), context.params.container ?? "");
  return new Router()
    .post("/v1/containers", json, async (context) => {
      context.body = toWireContainer(await createContainer(loaded(context), requestBody(context)));
    })
    .get("/v1/containers", async (context) => {
      const page = validate(PAGE, context.query);
      const found = await loaded(context).files.containers.list({ ...page, limit: page.limit + 1 });
      context.body = toWireList(found.slice(0, page.limit), toWireContainer, found.length > page.limit);
    })
    .get("/v1/containers/:container", async (context) => {
      context.body = toWireContainer(await containerIn(context));
    })
    .delete("/v1/containers/:container", async (context) => {
      const { files, services, key } = loaded(context);
      const { id } = await containerIn(context);
      await files.deleteContainer(id);
      services.containers.end(key, id);
      context.body = { id, object: "container.deleted", deleted: true };
    })
    .use(containerFileRoutes({ json, loaded }, readBody).routes());
}
