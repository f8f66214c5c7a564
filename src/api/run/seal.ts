import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";

const VERSION: Buffer = Buffer.of(1);
const NONCE_BYTES: number = 12;
const TAG_BYTES: number = 16;

/**
 * Encrypts text that clients send back but must not read or change. The format is base64 of a version byte, a nonce,
 * the AES-256-GCM ciphertext and its tag. Clients store these, so every released version must stay decryptable.
 */
export class Seal {
  readonly #key: Buffer;
  /** Additional authenticated data, so that only the API key that received a ciphertext can send it back. */
  readonly #owner: Buffer;

  constructor(key: Buffer, owner: string) {
    this.#key = key;
    this.#owner = Buffer.from(owner);
  }

  encrypt(text: string): string {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv("aes-256-gcm", this.#key, nonce).setAAD(Buffer.concat([VERSION, this.#owner]));
    return Buffer.concat([VERSION, nonce, cipher.update(text), cipher.final(), cipher.getAuthTag()]).toString("base64");
  }

  /** Undefined if the text was changed, or was encrypted with another key or for another owner. */
  decrypt(sealed: string): string | undefined {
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
