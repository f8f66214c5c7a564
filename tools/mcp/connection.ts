import { createRequire } from "node:module";
import { stripVTControlCharacters } from "node:util";
import {
  type CallToolResult,
  Client,
  type Tool as Definition,
  ProtocolError,
  ProtocolErrorCode,
  SdkError,
  SdkErrorCode,
  SdkHttpError,
} from "@modelcontextprotocol/client";
import { currentTraceHeaders } from "../trace-context.ts";
import { buildCatalog, type Catalog } from "./catalog.ts";
import { errorText, LOST_ANSWER_CODE, noAnswer, OutcomeUnknown, SessionEnded, waitAtMost } from "./failures.ts";
import { HttpTransport } from "./http-transport.ts";
import type { McpLimits, McpServer, Redact } from "./server.ts";
import { StdioTransport } from "./stdio-transport.ts";

const { name, version }: { name: string; version: string } = createRequire(import.meta.url)("#package/package.json");
/** The tool list expires, since a server without sessions cannot announce a change or force a reconnect. */
const CATALOG_TTL_MS: number = 5 * 60_000;
/** How long a server that has let a call time out has to show that it still answers. */
const PROBE_SECONDS: number = 5;

/** One process of a stdio server, or one HTTP session. */
export class Connection {
  /** Resolves once it is known whether the server is stuck, or only a call was. */
  probed: Promise<void> = Promise.resolve();
  readonly #server: McpServer;
  readonly #limits: McpLimits;
  readonly #hide: Redact;
  readonly #client: Client;
  readonly #onClosed: () => void;
  #transport: StdioTransport | HttpTransport | undefined;
  #ready: Promise<void> | undefined;
  #cached: { readonly catalog: Promise<Catalog>; readonly staleAtMs: number } | undefined;
  #users: number = 0;
  #isRetired: boolean = false;

  constructor(server: McpServer, limits: McpLimits, hide: Redact, onClosed: () => void) {
    this.#server = server;
    this.#limits = limits;
    this.#hide = hide;
    this.#onClosed = onClosed;
    const tools = { autoRefresh: false, debounceMs: 0, onChanged: () => this.forgetCatalog() };
    // Left to itself, the SDK logs to stdout.
    this.#client = new Client({ name, version }, { listChanged: { tools }, logger: {}, openTelemetry: false });
    // A broken stream may have lost a `list_changed` notification.
    this.#client.onerror = () => this.forgetCatalog();
  }

  get isUsable(): boolean {
    return !this.#isRetired && this.#process?.exit === undefined;
  }

  /** A connection that is retired stays open until the work on it is done. */
  async use<T>(work: (connection: Connection) => Promise<T>): Promise<T> {
    this.#users += 1;
    try {
      return await work(this);
    } finally {
      this.#users -= 1;
      if (!this.isUsable) this.retire();
    }
  }

  catalog(): Promise<Catalog> {
    if (!this.#cached || this.#cached.staleAtMs < Date.now()) {
      const catalog = waitAtMost(this.#limits.timeoutSeconds, this.#list()).catch((error: unknown) => {
        const failure = this.#sessionEnd(error) ?? new Error(this.#describe(error, this.#process?.stderrTail));
        this.retire();
        throw failure;
      });
      this.#cached = { catalog, staleAtMs: Date.now() + CATALOG_TTL_MS };
    }
    return this.#cached.catalog;
  }

  forgetCatalog(): void {
    this.#cached = undefined;
  }

  async call(definition: Definition, input: Record<string, unknown>, signal: AbortSignal): Promise<CallToolResult> {
    // Given a definition, the SDK never resends a call. Without an output schema, it never rejects a result.
    const options = { signal, timeout: this.#timeoutMs, toolDefinition: { ...definition, outputSchema: undefined } };
    try {
      return await this.#client.callTool(
        { name: definition.name, arguments: input, _meta: currentTraceHeaders() },
        options,
      );
    } catch (error) {
      signal.throwIfAborted();
      if (isServerError(error)) return { isError: true, content: [{ type: "text", text: `[ERROR] ${error.message}` }] };
      if (isTimeout(error)) this.probed = this.#probe();
      // A server's stderr is about other runs too, so the model sees its tail only if the server has exited.
      const lastWords = this.#process?.exit && this.#process.stderrTail;
      throw this.#sessionEnd(error) ?? new OutcomeUnknown(this.#describe(error, lastWords));
    }
  }

  retire(): void {
    this.#isRetired = true;
    if (this.#users === 0) void this.close();
  }

  async close(): Promise<void> {
    this.#isRetired = true;
    await this.#transport?.close();
    this.#onClosed();
  }

  get #timeoutMs(): number {
    return this.#limits.timeoutSeconds * 1000;
  }

  get #process(): StdioTransport | undefined {
    return this.#transport instanceof StdioTransport ? this.#transport : undefined;
  }

  async #list(): Promise<Catalog> {
    // `initialize` is tried first: some servers exit on anything else. Those from 2026-07-28 on may refuse it.
    this.#ready ??= this.#connect().catch(async (error: unknown) => {
      if (!isVersionRefusal(error)) throw error;
      await this.#transport?.close();
      this.#client.setVersionNegotiation({ mode: "auto" });
      await this.#connect();
    });
    await this.#ready;
    const { tools } = await this.#client.listTools(undefined, { timeout: this.#timeoutMs, cacheMode: "bypass" });
    return buildCatalog(tools, this.#client.getInstructions(), this.#hide);
  }

  async #connect(): Promise<void> {
    if (this.#isRetired) throw new Error("it has been closed");
    this.#transport = "url" in this.#server ? new HttpTransport(this.#server) : new StdioTransport(this.#server);
    await this.#client.connect(this.#transport, { timeout: this.#timeoutMs });
  }

  /** Checks that the server still answers. It lists tools, since the newest protocol has no ping. */
  async #probe(): Promise<void> {
    await waitAtMost(PROBE_SECONDS, this.#client.listTools(undefined, { cacheMode: "bypass" })).catch(() =>
      this.retire(),
    );
  }

  #describe(error: unknown, stderr: string = ""): string {
    const reason = isTimeout(error) ? noAnswer(this.#limits.timeoutSeconds) : error;
    return describeCause(this.#process?.exit ?? reason, stderr, this.#hide);
  }

  #sessionEnd(error: unknown): SessionEnded | undefined {
    const hadSession = this.#transport instanceof HttpTransport && this.#transport.sessionId !== undefined;
    if (!hadSession || !isSessionRefusal(error)) return undefined;
    this.retire();
    return new SessionEnded(this.#describe(error));
  }
}

const MAX_CAUSE_CHARACTERS: number = 300;
const MAX_STDERR_CHARACTERS: number = 600;

const isTimeout = (error: unknown): boolean => error instanceof SdkError && error.code === SdkErrorCode.RequestTimeout;

const isServerError = (error: unknown): error is ProtocolError =>
  error instanceof ProtocolError && error.code !== LOST_ANSWER_CODE;

/** The protocol says 404 for a session that has ended. Many servers say 400. */
const isSessionRefusal = (error: unknown): boolean =>
  error instanceof SdkHttpError && (error.status === 404 || error.status === 400);

function isVersionRefusal(error: unknown): boolean {
  const code = ProtocolErrorCode.UnsupportedProtocolVersion;
  if (error instanceof SdkHttpError) return String(error.data.text).includes(`${code}`);
  return error instanceof ProtocolError && error.code === code;
}

function extractMessage(error: unknown): string {
  if (error instanceof SdkHttpError) {
    return `HTTP ${error.status} ${error.message.replace("Error POSTing to endpoint: ", "")}`;
  }
  // fetch says only that it failed. Where a name has several addresses, the reasons lie one level further down.
  if (error instanceof TypeError && error.cause) return extractMessage(error.cause);
  if (error instanceof AggregateError) return error.errors.map(extractMessage).join(", ");
  const { code, path } = Object(error) as NodeJS.ErrnoException;
  return code === "ENOENT" ? `the command ${path} was not found` : errorText(error);
}

/** One line that is safe in a terminal. Secrets are redacted before clipping, or half of one could remain. */
function describeCause(error: unknown, stderr: string, hide: Redact): string {
  const oneLine = (text: string): string =>
    hide(stripVTControlCharacters(text))
      .replace(/^ {4}at .*$/gm, "")
      .replace(/[\s\p{Cc}]+/gu, " ")
      .trim();
  const cause = oneLine(extractMessage(error)).slice(0, MAX_CAUSE_CHARACTERS).replace(/\.$/, "");
  const tail = oneLine(stderr).slice(-MAX_STDERR_CHARACTERS);
  return tail ? `${cause} (its stderr ends: ${tail})` : cause;
}
