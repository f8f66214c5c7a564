import Router, { type RouterContext } from "@koa/router";
import type { Context, Middleware } from "koa";
import { z } from "zod";
import type { StoredFile } from "../../store/files.ts";
import { readFilePage } from "../files/list.ts";
import { requireFile, sendFile } from "../files/routes.ts";
import { type Upload, uploadBody } from "../files/upload.ts";
import { type BodyReader, requestBody } from "../http/bodies.ts";
import { unixSeconds } from "../run/decode/common-fields.ts";
import { validate } from "../run/decode/fields.ts";
import { newId } from "../run/ids.ts";
import { checkStorageRoom } from "../run/key-limits.ts";
import type { KeyScope } from "../run/scope.ts";
import { notFound } from "../run/wire-errors.ts";
import { requireContainer } from "./describe.ts";
import { toUserPath, UNLISTED_FILE_MS } from "./paths.ts";

const BY_ID = z.object({ file_id: z.string() });

const toWireFile = (file: StoredFile, container_id: string): object => ({
  id: file.id,
  object: "container.file",
  container_id,
  path: `/mnt/data/${file.name}`,
  bytes: file.size_bytes,
  source: file.purpose === "assistants_output" && file.container_id === container_id ? "assistant" : "user",
  created_at: unixSeconds(new Date(file.created_ms)),
});

async function storeUpload(scope: KeyScope, container_id: string, upload: Upload): Promise<StoredFile> {
  await checkStorageRoom(scope, upload.bytes.length);
  const facts = { id: newId("file"), name: upload.name, purpose: "user_data", container_id };
  return scope.files.add(facts, upload.bytes, UNLISTED_FILE_MS);
}

/** An earlier version of a file is found too, since a response's citation names it under its container. */
async function findFile({ files }: KeyScope, containerId: string, id: string): Promise<StoredFile> {
  const file = await requireFile(files, id);
  if (file.container_id === containerId) return file;
  if (await files.containers.hasFile(containerId, id)) return file;
  throw notFound(`The container ${JSON.stringify(containerId)} has no file ${JSON.stringify(id)}.`);
}

/** An upload that was put in by its id stays among the key's files. */
async function deleteFile({ files }: KeyScope, containerId: string, file: StoredFile): Promise<void> {
  if (file.container_id === containerId) await files.delete(file);
  else await files.containers.changeFiles(containerId, [{ ...toUserPath(file.name, null), is_removed: 1 }]);
}

export function containerFileRoutes(
  { json, loaded }: { readonly json: Middleware; loaded(context: Context): KeyScope },
  readBody: BodyReader,
): Router {
  const form = readBody(uploadBody(loaded));
  const containerId = ({ params }: RouterContext): string => params.container ?? "";
  const fileIn = (context: RouterContext): Promise<StoredFile> =>
    findFile(loaded(context), containerId(context), context.params.id ?? "");
  const root = "/v1/containers/:container/files";
  return new Router()
    .post(
      root,
      (context, next) => (context.is("json") ? json : form)(context, next),
      async (context) => {
        const scope = loaded(context);
        const container = await requireContainer(scope, containerId(context));
        await checkStorageRoom(scope);
        const file = context.is("json")
          ? await requireFile(scope.files, validate(BY_ID, requestBody(context)).file_id, "file_id")
          : await storeUpload(scope, container.id, requestBody(context) as Upload);
        await scope.files.containers.changeFiles(container.id, [toUserPath(file.name, file.id)]);
        context.body = toWireFile(file, container.id);
      },
    )
    .get(root, async (context) => {
      const { id } = await requireContainer(loaded(context), containerId(context));
      context.body = await readFilePage(loaded(context), context.query, (file) => toWireFile(file, id), id);
    })
    .get(`${root}/:id`, async (context) => {
      context.body = toWireFile(await fileIn(context), containerId(context));
    })
    .get(`${root}/:id/content`, async (context) => sendFile(context, loaded(context), await fileIn(context)))
    .delete(`${root}/:id`, async (context) => {
      const file = await fileIn(context);
      await deleteFile(loaded(context), containerId(context), file);
      context.body = { id: file.id, object: "container.file.deleted", deleted: true };
    });
}
