/** Parses the multipart form in which both SDKs upload a file. */
import { pipeline } from "node:stream/promises";
import { Busboy } from "@fastify/busboy";
import type { Context } from "koa";
import { z } from "zod";
import { errorMessage, RuntimeError } from "../../errors.ts";
import type { BodyReader } from "../http/bodies.ts";
import { invalid, validate } from "../run/decode/fields.ts";
import type { KeyScope } from "../run/scope.ts";
import { parseFileName } from "./attachments.ts";

/** Far more than either SDK sends. The rest are skipped. */
const MAX_PARTS: number = 32;

const seconds = z.coerce.number().int().min(1).optional();

const FIELDS = z.object({
  purpose: z
    .string()
    .regex(/^[\w-]{1,64}$/)
    .catch("user_data"),
  // OpenAI's name, and Anthropic's.
  "expires_after[seconds]": seconds,
  expires_in_seconds: seconds,
});

export interface Upload {
  readonly name: string;
  readonly purpose: string;
  readonly bytes: Uint8Array;
  /** The retention that the client asked for. */
  readonly lifetimeMs: number;
}

export const uploadBody = (loaded: (context: Context) => KeyScope): Parameters<BodyReader>[0] => ({
  setting: "api.attachmentsMb",
  limitMb: (context) => loaded(context).services.settings.attachmentsMb,
  parse: parseUpload,
});

async function parseUpload(chunks: AsyncIterable<Buffer>, context: Context): Promise<Upload> {
  const fields = new Map<string, string>();
  const files: { name: string | undefined; isBase64: boolean; pieces: Buffer[] }[] = [];
  try {
    const form = new Busboy({ headers: { "content-type": context.get("content-type") }, limits: { parts: MAX_PARTS } });
    form.on("field", (name, value) => fields.set(name, value));
    form.on("file", (field, content, name, encoding) => {
      const pieces: Buffer[] = [];
      if (field === "file") files.push({ name, isBase64: encoding === "base64", pieces });
      content.on("data", (piece) => pieces.push(piece)).on("error", (error) => form.destroy(error));
    });
    await pipeline(chunks, form);
  } catch (error) {
    throw error instanceof RuntimeError ? error : invalid("", `expected multipart/form-data (${errorMessage(error)})`);
  }
  const [file] = files;
  if (file === undefined) throw invalid("file", "expected a file");
  const given = validate(FIELDS, Object.fromEntries(fields));
  const sent = Buffer.concat(file.pieces);
  return {
    // Multipart forms encode a quotation mark as %22.
    name: parseFileName(file.name?.replaceAll("%22", '"'), "file"),
    purpose: given.purpose,
    bytes: file.isBase64 ? Buffer.from(sent.toString("latin1"), "base64") : sent,
    lifetimeMs: 1000 * (given["expires_after[seconds]"] ?? given.expires_in_seconds ?? Infinity),
  };
}
