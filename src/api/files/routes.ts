import { posix } from "node:path";
import Router, { type RouterContext } from "@koa/router";
import type { Context } from "koa";
import { lookup } from "mime-types";
import { z } from "zod";
import type { StoredFile } from "../../store/files.ts";
import { type BodyReader, requestBody } from "../http/bodies.ts";
import { type Query, queryList, toWireList, withoutBrackets } from "../http/pages.ts";
import { unixSeconds } from "../run/decode/common-fields.ts";
import { validate } from "../run/decode/fields.ts";
import { newId } from "../run/ids.ts";
import type { KeyScope } from "../run/scope.ts";
import { notFound } from "../run/wire-errors.ts";
import { parseUpload, type Upload } from "./upload.ts";

const mimeType = ({ name }: StoredFile): string => lookup(name) || "application/octet-stream";

/** Formats a file for the route and the SDK that asked. */
function toWireFile(file: StoredFile, { params, headers }: RouterContext): { id: string; [field: string]: unknown } {
  const { id, name: filename, size_bytes: bytes, purpose, container_id } = file;
  const [created, expires] = [new Date(file.created_ms), new Date(file.expires_ms)];
  const created_at = unixSeconds(created);
  if (params.container !== undefined) {
    const path = `/mnt/data/${filename}`;
    return { id, object: "container.file", container_id, path, bytes, source: "assistant", created_at };
  }
  if (headers["anthropic-version"] === undefined) {
    const expires_at = unixSeconds(expires);
    return { id, object: "file", filename, bytes, purpose, status: "processed", created_at, expires_at };
  }
  const times = { created_at: created.toISOString(), expires_at: expires.toISOString() };
  return { id, type: "file", filename, size_bytes: bytes, mime_type: mimeType(file), downloadable: true, ...times };
}

export function fileRoutes(loaded: (context: Context) => KeyScope, readBody: BodyReader): Router {
  async function fileIn(context: RouterContext): Promise<StoredFile> {
    const { id = "", container } = context.params;
    const file = await loaded(context).files.find(id);
    if (file !== undefined && (container === undefined || container === file.container_id)) return file;
    throw notFound(`There is no file ${JSON.stringify(id)}: it is deleted or expired.`);
  }
  const under = (path: string): string[] => ["/v1/files", "/v1/containers/:container/files"].map((root) => root + path);
  const form = readBody({
    setting: "api.attachmentsMb",
    limitMb: (context) => loaded(context).services.settings.attachmentsMb,
    parse: parseUpload,
  });
  return new Router()
    .post("/v1/files", form, async (context) => {
      const { files, services } = loaded(context);
      const { name, purpose, bytes, lifetimeMs } = requestBody(context) as Upload;
      const facts = { id: newId("file"), name, purpose, container_id: null };
      context.body = toWireFile(await files.add(facts, bytes, Math.min(lifetimeMs, services.retentionMs)), context);
    })
    .get(under(""), async (context) => {
      const files = await loaded(context).files.list(context.params.container);
      context.body = pageOfFiles(files, context.query, (file) => toWireFile(file, context));
    })
    .get(under("/:id"), async (context) => {
      context.body = toWireFile(await fileIn(context), context);
    })
    .get(under("/:id/content"), async (context) => {
      const file = await fileIn(context);
      const bytes = await loaded(context).files.contentOf(file);
      // The model may have written it, so a browser must never run it as a page of this server.
      context.attachment(posix.basename(file.name));
      context.set({
        "content-type": mimeType(file),
        "x-content-type-options": "nosniff",
        "content-security-policy": "sandbox",
      });
      context.body = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    })
    .delete(under("/:id"), async (context) => {
      const file = await fileIn(context);
      await loaded(context).files.delete(file);
      context.body = { id: file.id, object: "file", type: "file_deleted", deleted: true };
    });
}

/** OpenAI's maximum and default page size. */
const MAX_FILES: number = 10_000;

const PAGE = z.object({
  limit: z.coerce.number().int().min(1).max(MAX_FILES).default(MAX_FILES),
  order: z.enum(["asc", "desc"]).default("desc"),
  purpose: z.string().optional(),
  after: z.string().optional(),
  // Anthropic's names for `after`, the old and the new.
  after_id: z.string().optional(),
  page: z.string().optional(),
  before_id: z.string().optional(),
  ids: queryList(z.string()),
});

/** The cursor is compared, not looked up, since a client may delete that file before it asks for the next page. */
function pageOfFiles(byId: readonly StoredFile[], query: Query, show: (file: StoredFile) => object): object {
  const { limit, order, purpose, after, after_id, page, before_id, ids } = validate(PAGE, withoutBrackets(query));
  const cursor = after || after_id || page;
  const precedes = (one: string, other: string): boolean => (order === "asc" ? one < other : one > other);
  const rest = (order === "asc" ? byId : byId.toReversed())
    .filter((file) => (purpose === undefined || file.purpose === purpose) && (ids?.includes(file.id) ?? true))
    .filter(({ id }) => (!cursor || precedes(cursor, id)) && (!before_id || precedes(id, before_id)));
  // Backwards, the page is the one that ends at `before_id`, and the client goes on from its `first_id`.
  const isBackwards = Boolean(before_id) && !cursor;
  const [files, hasMore] = [isBackwards ? rest.slice(-limit) : rest.slice(0, limit), rest.length > limit];
  return { ...toWireList(files, show, hasMore), next_page: hasMore && !isBackwards ? files.at(-1)?.id : null };
}
