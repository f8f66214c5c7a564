/** Receipts and statements are JSON Web Signatures in compact form (RFC 7515), signed with Ed25519 (RFC 8037). */
import { createPrivateKey, createPublicKey, hash, type KeyObject, sign, verify } from "node:crypto";
import { parseJson } from "../../parse-json.ts";
import type { Database } from "../../store/database.ts";
import { loadSecret } from "../../store/secrets.ts";

/** The type is signed too, so that neither can pass for the other. */
export type SignedType = "receipt" | "statement";

/** A JSON Web Key. `kid` is its RFC 7638 thumbprint. */
export interface PublicJwk {
  readonly kty: "OKP";
  readonly crv: "Ed25519";
  readonly x: string;
  readonly kid: string;
}

/** The PKCS #8 encoding of an Ed25519 private key is these bytes, and then its seed (RFC 8410). */
const PKCS8_PREFIX: Buffer = Buffer.from("302e020100300506032b657004220420", "hex");

const encodeJson = (value: object): string => Buffer.from(JSON.stringify(value)).toString("base64url");

export function toPublicJwk(key: KeyObject): PublicJwk {
  const x = key.export({ format: "jwk" }).x as string;
  const kid = hash("sha256", JSON.stringify({ crv: "Ed25519", kty: "OKP", x }), "base64url");
  return { kty: "OKP", crv: "Ed25519", x, kid };
}

const encodeHeaders = ({ kid }: PublicJwk): Record<SignedType, string> => ({
  receipt: encodeJson({ alg: "EdDSA", typ: "receipt", kid }),
  statement: encodeJson({ alg: "EdDSA", typ: "statement", kid }),
});

export class Signer {
  readonly publicJwk: PublicJwk;
  readonly #privateKey: KeyObject;
  readonly #headers: Readonly<Record<SignedType, string>>;

  /** Every process that uses this database gets the same key. */
  static async load(database: Database): Promise<Signer> {
    return new Signer(await loadSecret(database, "signing"));
  }

  constructor(seed: Buffer) {
    this.#privateKey = createPrivateKey({ key: Buffer.concat([PKCS8_PREFIX, seed]), format: "der", type: "pkcs8" });
    this.publicJwk = toPublicJwk(createPublicKey(this.#privateKey));
    this.#headers = encodeHeaders(this.publicJwk);
  }

  sign(type: SignedType, payload: object): string {
    const signed = `${this.#headers[type]}.${encodeJson(payload)}`;
    return `${signed}.${sign(null, Buffer.from(signed), this.#privateKey).toString("base64url")}`;
  }
}

export class SignatureChecker {
  readonly publicJwk: PublicJwk;
  readonly #publicKey: KeyObject;
  readonly #headers: Readonly<Record<SignedType, string>>;

  constructor(publicKey: KeyObject) {
    this.#publicKey = publicKey;
    this.publicJwk = toPublicJwk(publicKey);
    this.#headers = encodeHeaders(this.publicJwk);
  }

  /** Undefined unless this key signed it, as this type. */
  readPayload(type: SignedType, jws: string): unknown {
    const [header, payload = "", signature = "", ...rest] = jws.split(".");
    if (header !== this.#headers[type] || rest.length > 0) return undefined;
    const signed = Buffer.from(`${header}.${payload}`);
    if (!verify(null, signed, this.#publicKey, Buffer.from(signature, "base64url"))) return undefined;
    return parseJson(Buffer.from(payload, "base64url").toString());
  }
}
