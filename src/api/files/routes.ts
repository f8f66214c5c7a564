import { posix } from "node:path";
import Router, { type RouterContext } from "@koa/router";
import type { Context } from "koa";
import { lookup } from "mime-types";
import type { StoredFile } from "../../store/files.ts";
import { type BodyReader, requestBody } from "../http/bodies.ts";
import { unixSeconds } from "../run/decode/common-fields.ts";
import { newId } from "../run/ids.ts";
import type { KeyScope } from "../run/scope.ts";
import { notFound } from "../run/wire-errors.ts";
import { pageOfFiles } from "./pages.ts";
import { parseUpload, type Upload } from "./upload.ts";

const mimeType = ({ name }: StoredFile): string => lookup(name) || "application/octet-stream";

/** Formats a file for the route and the SDK that asked. */
function toWireFile(file: StoredFile, { params, headers }: RouterContext): { id: string; [field: string]: unknown } {
  const { id, name: filename, size_bytes: bytes, purpose, container_id } = file;
  const [created, expires] = [new Date(file.created_ms), new Date(file.expires_ms)];
  const created_at = unixSeconds(created);
  if (params.container !== undefined)
    return {
      id,
      object: "container.file",
      container_id,
      bytes,
      created_at,
      path: `/mnt/data/${filename}`,
      source: "assistant",
    };
  if (headers["anthropic-version"] === undefined)
    return {
      id,
      object: "file",
      filename,
      bytes,
      purpose,
      status: "processed",
      created_at,
      expires_at: unixSeconds(expires),
    };
  const times = { created_at: created.toISOString(), expires_at: expires.toISOString() };
  return { id, type: "file", filename, size_bytes: bytes, mime_type: mimeType(file), downloadable: true, ...times };
}

export function fileRoutes(loaded: (context: Context) => KeyScope, bodies: BodyReader): Router {
  async function fileIn(context: RouterContext): Promise<StoredFile> {
    const { id = "", container } = context.params;
    const file = await loaded(context).files.find(id);
    if (file !== undefined && (container === undefined || container === file.container_id)) return file;
    throw notFound(`There is no file ${JSON.stringify(id)}: it is deleted or expired.`);
  }
  const under = (path: string): string[] => ["/v1/files", "/v1/containers/:container/files"].map((root) => root + path);
  const form = bodies.reader({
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
