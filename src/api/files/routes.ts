import { posix } from "node:path";
import Router, { type RouterContext } from "@koa/router";
import type { Context } from "koa";
import { lookup } from "mime-types";
import type { Files, StoredFile } from "../../store/files.ts";
import { type BodyReader, requestBody } from "../http/bodies.ts";
import { unixSeconds } from "../run/decode/common-fields.ts";
import { memoryBudget } from "../run/history-budget.ts";
import { newId } from "../run/ids.ts";
import { checkStorageRoom } from "../run/key-limits.ts";
import type { KeyScope } from "../run/scope.ts";
import { notFound } from "../run/wire-errors.ts";
import { readFilePage } from "./list.ts";
import { type Upload, uploadBody } from "./upload.ts";

const mimeType = ({ name }: StoredFile): string => lookup(name) || "application/octet-stream";

/** Formats a file for the SDK that asked. One that is kept past its expiry, because it is needed, shows none. */
function toWireFile(file: StoredFile, { headers }: Context, now: Date): object {
  const { id, name: filename, size_bytes: bytes, purpose } = file;
  const created = new Date(file.created_ms);
  const expires = file.expires_ms > now.getTime() ? new Date(file.expires_ms) : undefined;
  if (headers["anthropic-version"] === undefined) {
    const times = { created_at: unixSeconds(created), expires_at: expires && unixSeconds(expires) };
    return { id, object: "file", filename, bytes, purpose, status: "processed", ...times };
  }
  const times = { created_at: created.toISOString(), expires_at: expires?.toISOString() ?? null };
  return { id, type: "file", filename, size_bytes: bytes, mime_type: mimeType(file), downloadable: true, ...times };
}

export async function requireFile(files: Files, id: string, param?: string): Promise<StoredFile> {
  const file = await files.find(id);
  if (file !== undefined) return file;
  throw notFound(`There is no file ${JSON.stringify(id)}: it is deleted or expired.`, param);
}

export async function sendFile(context: Context, scope: KeyScope, file: StoredFile): Promise<void> {
  memoryBudget(scope)(file.size_bytes);
  const bytes = await scope.files.contentOf(file);
  // The model may have written it, so a browser must never run it as a page of this server.
  context.attachment(posix.basename(file.name));
  context.set({
    "content-type": mimeType(file),
    "x-content-type-options": "nosniff",
    "content-security-policy": "sandbox",
  });
  context.body = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

export function fileRoutes(loaded: (context: Context) => KeyScope, readBody: BodyReader): Router {
  const fileIn = (context: RouterContext): Promise<StoredFile> =>
    requireFile(loaded(context).files, context.params.id ?? "");
  const show = (file: StoredFile, context: Context): object =>
    toWireFile(file, context, loaded(context).services.now());
  return new Router({ prefix: "/v1/files" })
    .post("/", readBody(uploadBody(loaded)), async (context) => {
      const scope = loaded(context);
      const { files, services } = scope;
      const { name, purpose, bytes, lifetimeMs } = requestBody(context) as Upload;
      await checkStorageRoom(scope, bytes.length);
      const facts = { id: newId("file"), name, purpose, container_id: null };
      context.body = show(await files.add(facts, bytes, services.retentionMs, lifetimeMs), context);
    })
    .get("/", async (context) => {
      context.body = await readFilePage(loaded(context), context.query, (file) => show(file, context));
    })
    .get("/:id", async (context) => {
      context.body = show(await fileIn(context), context);
    })
    .get("/:id/content", async (context) => sendFile(context, loaded(context), await fileIn(context)))
    .delete("/:id", async (context) => {
      const file = await fileIn(context);
      await loaded(context).files.delete(file);
      context.body = { id: file.id, object: "file", type: "file_deleted", deleted: true };
    });
}
