import { posix } from "node:path";
import Router, { type RouterContext } from "@koa/router";
import type { Context } from "koa";
import { lookup } from "mime-types";
import { RuntimeError } from "../../errors.ts";
import type { StoredFile } from "../../store/files.ts";
import { type Backend, secondsOf } from "../backend.ts";
import { invalid } from "../fields.ts";
import { notFound } from "../http-errors.ts";
import { newId } from "../ids.ts";
import { fileNameOf } from "./attachments.ts";
import { pageOfFiles } from "./pages.ts";

const typeOf = ({ name }: StoredFile): string => lookup(name) || "application/octet-stream";

/** In the shape of whichever SDK asks. */
function shown(file: StoredFile, { params, headers }: RouterContext): { id: string; [field: string]: unknown } {
  const { id, name: filename, size_bytes: bytes, purpose, container_id } = file;
  const [created, expires] = [new Date(file.created_ms), new Date(file.expires_ms)];
  const created_at = secondsOf(created);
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
      expires_at: secondsOf(expires),
    };
  const times = { created_at: created.toISOString(), expires_at: expires.toISOString() };
  return { id, type: "file", filename, size_bytes: bytes, mime_type: typeOf(file), downloadable: true, ...times };
}

async function formOf(context: Context, limitMb: number): Promise<FormData> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of context.req.iterator({ destroyOnReturn: false })) {
    bytes += chunk.length;
    if (bytes > limitMb * 2 ** 20) break;
    chunks.push(chunk);
  }
  if (bytes > limitMb * 2 ** 20) {
    // The rest is read and dropped, or the connection's next request would never be.
    context.req.resume();
    const remedy = "Send less, or raise api.attachmentsMb.";
    throw new RuntimeError({ code: "body_too_large", problem: `The body is larger than ${limitMb} MB.`, remedy });
  }
  const body = new Response(Buffer.concat(chunks), { headers: { "content-type": context.get("content-type") } });
  return body.formData().catch(() => Promise.reject(invalid("", "expected multipart/form-data")));
}

export function fileRoutes(loaded: (context: Context) => Backend): Router {
  async function fileIn(context: RouterContext): Promise<StoredFile> {
    const { id = "", container } = context.params;
    const file = await loaded(context).files.find(id);
    if (file !== undefined && (container === undefined || container === file.container_id)) return file;
    throw notFound(`There is no file ${JSON.stringify(id)}: it is deleted or expired.`);
  }
  const under = (path: string): string[] => ["/v1/files", "/v1/containers/:container/files"].map((root) => root + path);
  return new Router()
    .post("/v1/files", async (context) => {
      const backend = loaded(context);
      const form = await formOf(context, backend.settings.attachmentsMb);
      const [file, purpose] = [form.get("file"), form.get("purpose")];
      if (file === null || typeof file === "string") throw invalid("file", "expected a file");
      const facts = {
        id: newId("file"),
        name: fileNameOf(file.name, "file"),
        purpose: typeof purpose === "string" && /^[\w-]{1,64}$/.test(purpose) ? purpose : "user_data",
        container_id: null,
      };
      context.body = shown(
        await backend.files.add(facts, new Uint8Array(await file.arrayBuffer()), backend.retentionMs),
        context,
      );
    })
    .get(under(""), async (context) => {
      const files = await loaded(context).files.list(context.params.container);
      context.body = pageOfFiles(files, context.query, (file) => shown(file, context));
    })
    .get(under("/:id"), async (context) => {
      context.body = shown(await fileIn(context), context);
    })
    .get(under("/:id/content"), async (context) => {
      const file = await fileIn(context);
      const bytes = await loaded(context).files.contentOf(file);
      // The model may have written it, so a browser must never run it as a page of this server.
      context.attachment(posix.basename(file.name));
      context.set({
        "content-type": typeOf(file),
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
