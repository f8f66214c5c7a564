/** Reads what a payer brings to a check: the server's public key, and any text that holds its receipts. */
import { createPublicKey } from "node:crypto";
import { open } from "node:fs/promises";
import { z } from "zod";
import { errorMessage, RuntimeError } from "../../errors.ts";
import { parseJson } from "../../parse-json.ts";
import { readText } from "../../text-file.ts";
import { SignatureChecker } from "../../usage/receipts/signing.ts";

const PUBLIC_JWK = z.object({ kty: z.literal("OKP"), crv: z.literal("Ed25519"), x: z.base64url().length(43) });

/** Every receipt begins with these 30 bytes, which are a whole number of base64 digits. */
const OPENING: string = Buffer.from('{"alg":"EdDSA","typ":"receipt"').toString("base64url");
/** It also matches one that is cut short, so that the damage is reported. */
const RECEIPT_TEXT: RegExp = new RegExp(String.raw`${OPENING}[\w-]*(?:\.[\w-]*)?(?:\.[\w-]{0,86})?`, "g");

export interface FoundReceipt {
  readonly text: string;
  /** Its file and line. */
  readonly where: string;
}

const unreadable = (path: string, error: unknown, remedy: string): RuntimeError =>
  new RuntimeError({ code: "invalid_value", problem: `Cannot read ${path}: ${errorMessage(error)}.`, remedy });

export async function readPublicKey(path: string): Promise<SignatureChecker> {
  try {
    const { data: key } = PUBLIC_JWK.safeParse(parseJson(await readText(path)));
    if (key === undefined) throw new Error("it is not an Ed25519 public key in JSON");
    return new SignatureChecker(createPublicKey({ key, format: "jwk" }));
  } catch (error) {
    throw unreadable(path, error, "Give the reply of GET /v1/public-key, or the output of `runtime audit public-key`.");
  }
}

/** Receipts are found wherever they stand, so a log of whole replies or streams will do. */
export async function* findReceipts(paths: readonly string[]): AsyncGenerator<FoundReceipt> {
  for (const path of paths) {
    try {
      let [lineNumber, hasAny] = [0, false];
      for await (const line of (await open(path)).readLines()) {
        lineNumber += 1;
        for (const [text] of line.matchAll(RECEIPT_TEXT)) {
          hasAny = true;
          yield { text, where: `${path}, line ${lineNumber}` };
        }
      }
      if (!hasAny) throw new Error("it has no receipt");
    } catch (error) {
      throw unreadable(path, error, "Give UTF-8 text that holds the `receipt` field of each reply.");
    }
  }
}
