import { nameWheel, type Packages } from "./packages.ts";

/** A call stops waiting for a download that has been silent for this long, and the download goes on. */
const SILENCE_MS: number = 10_000;
const MAX_WAIT_MS: number = 120_000;
/** The delay after a failure, so that a machine with no network does not wait at every call. */
const RETRY_AFTER_MS: number = 300_000;

export interface DownloadListener {
  onInstalled(): void;
  onFailure(warning: string): void;
}

/** Fetches the missing wheels when code first needs one, so that a runtime whose model never does reaches no index. */
export class LazyInstaller {
  readonly #packages: Packages;
  readonly #listener: DownloadListener;
  readonly #closing: AbortSignal;
  #download: Promise<void> = Promise.resolve();
  #wait: Promise<void> = Promise.resolve();
  #nextTryAtMs: number = 0;
  /** As of the last try. Checking the disk would slow every call. */
  #missingNames: string[];

  constructor(packages: Packages, listener: DownloadListener, closing: AbortSignal) {
    this.#packages = packages;
    this.#listener = listener;
    this.#closing = closing;
    this.#missingNames = packages.missing.map(nameWheel);
  }

  /** Resolves when no download is writing to the disk. */
  get settled(): Promise<void> {
    return this.#download;
  }

  isNeededBy(code: string): boolean {
    return this.#missingNames.some((name) => code.includes(name));
  }

  /** Resolves when the wheels are there, cannot be had, or take too long. */
  fetch(): Promise<void> {
    if (this.#missingNames.length === 0 || Date.now() < this.#nextTryAtMs) return this.#wait;
    this.#nextTryAtMs = Number.POSITIVE_INFINITY;
    this.#wait = new Promise((resolve) => {
      const silence = setTimeout(resolve, SILENCE_MS);
      const deadline = setTimeout(resolve, MAX_WAIT_MS);
      this.#download = this.#install(() => silence.refresh()).finally(() => {
        clearTimeout(silence);
        clearTimeout(deadline);
        resolve();
      });
    });
    return this.#wait;
  }

  async #install(onProgress: () => void): Promise<void> {
    const failure = await this.#packages
      .installMissing({ signal: this.#closing, onBytes: onProgress, onFile: onProgress })
      .catch((error: Error) => error);
    if (this.#closing.aborted) return;
    const countBefore = this.#missingNames.length;
    this.#missingNames = this.#packages.missing.map(nameWheel);
    this.#nextTryAtMs = Date.now() + RETRY_AFTER_MS;
    if (this.#missingNames.length < countBefore) this.#listener.onInstalled();
    if (failure)
      this.#listener.onFailure(`Python goes on without ${this.#missingNames.join(", ")}. ${failure.message}`);
  }
}
