import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";

const VERSION: Buffer = Buffer.of(1);
const NONCE_BYTES: number = 12;
const TAG_BYTES: number = 16;

/**
 * Reasoning in a form that a client can carry, but neither read nor change: base64 of a version byte, a nonce, the
 * text under AES-256-GCM, and the tag. Clients store these, so a released version must always open.
 */
export class Seal {
  readonly #key: Buffer;
  /** Authenticated with the text, so that only the API key that was given a seal can send it back. */
  readonly #owner: Buffer;

  constructor(key: Buffer, owner: string) {
    this.#key = key;
    this.#owner = Buffer.from(owner);
  }

  close(text: string): string {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv("aes-256-gcm", this.#key, nonce).setAAD(Buffer.concat([VERSION, this.#owner]));
    return Buffer.concat([VERSION, nonce, cipher.update(text), cipher.final(), cipher.getAuthTag()]).toString("base64");
  }

  /** Undefined for anything that this key did not seal. */
  open(sealed: string): string | undefined {
    const bytes = Buffer.from(sealed, "base64");
    const body = VERSION.length + NONCE_BYTES;
    // Decoding skips what is not base64, so a changed text could otherwise give the same bytes.
    if (bytes.length < body + TAG_BYTES || bytes.toString("base64") !== sealed) return undefined;
    const decipher = createDecipheriv("aes-256-gcm", this.#key, bytes.subarray(VERSION.length, body))
      .setAAD(Buffer.concat([bytes.subarray(0, VERSION.length), this.#owner]))
      .setAuthTag(bytes.subarray(-TAG_BYTES));
    try {
      return Buffer.concat([decipher.update(bytes.subarray(body, -TAG_BYTES)), decipher.final()]).toString();
    } catch {
      return undefined;
    }
  }
}
