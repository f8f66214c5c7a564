import type { Call, Listing, Tool, ToolResult, ToolSession } from "../tool.ts";
import { runAbortable } from "../until.ts";
import type { Connection } from "./connection.ts";
import { errorText, OutcomeUnknown, SessionEnded } from "./failures.ts";
import { clipped, toToolResult } from "./result.ts";
import { createRedactor, type McpLimits, type McpServer, type Redact } from "./server.ts";

const failure = (problem: string): ToolResult => ({ output: clipped(`[ERROR] ${problem}`), failed: true });

/** The tools of one MCP server. All runs share one connection, which is made on first use and again once it is lost. */
export class McpTool implements Tool {
  readonly #label: string;
  readonly #server: McpServer;
  readonly #limits: McpLimits;
  readonly #hide: Redact;
  /** The current connection, and older ones that have not yet closed. */
  readonly #connections: Set<Connection> = new Set();
  #current: Connection | undefined;
  #isClosed: boolean = false;

  constructor(label: string, server: McpServer, limits: McpLimits) {
    this.#label = label;
    this.#server = server;
    this.#limits = limits;
    this.#hide = createRedactor(server);
  }

  async list(): Promise<Listing> {
    try {
      return (await this.#connected((connection) => connection.catalog())).listing;
    } catch (error) {
      throw new Error(this.#describe(error));
    }
  }

  async check(): Promise<string> {
    const isHttp = "url" in this.#server;
    const remedy = isHttp
      ? "Check that it is running and speaks streamable HTTP, and check its url and headers."
      : "Check its command, args, env and cwd by running it in a terminal.";
    this.#current?.forgetCatalog();
    const { functions } = await this.list().catch((error: unknown) => {
      throw new Error(`${errorText(error)} ${remedy}`);
    });
    return `${functions.length} ${functions.length === 1 ? "tool" : "tools"} over ${isHttp ? "HTTP" : "stdio"}`;
  }

  open(): ToolSession {
    const closed = new AbortController();
    return {
      call: (call, signal) => runAbortable([signal, closed.signal], (stop) => this.#call(call, stop)),
      close: async () => closed.abort(new Error("The session is closed.")),
    };
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all([...this.#connections].map((connection) => connection.close()));
  }

  async #call({ name = "", input }: Call, signal: AbortSignal): Promise<ToolResult> {
    let parsed: Arguments;
    try {
      parsed = parseArguments(input);
    } catch (error) {
      return failure(errorText(error));
    }
    await this.#current?.probed;
    return this.#connected(async (connection) => {
      const { definitions } = await connection.catalog();
      const definition = definitions.get(name);
      if (definition) return toToolResult(await connection.call(definition, parsed, signal), this.#hide);
      const known = [...definitions.keys()].join(", ") || "none";
      return failure(`${this.#label} has no function ${JSON.stringify(name)}. It has: ${known}.`);
    }).catch((error: unknown) => failure(this.#describe(error)));
  }

  async #connected<T>(work: (connection: Connection) => Promise<T>): Promise<T> {
    // The SDK is loaded only here, so that a runtime without MCP servers never holds it in memory.
    const { Connection } = await import("./connection.ts");
    const attempt = async (): Promise<T> => {
      if (this.#isClosed) throw new Error("it has been closed");
      if (!this.#current?.isUsable) {
        this.#current?.retire();
        const fresh = new Connection(this.#server, this.#limits, this.#hide, () => this.#connections.delete(fresh));
        this.#connections.add(fresh);
        this.#current = fresh;
      }
      return this.#current.use(work);
    };
    return attempt().catch((error: unknown) => (error instanceof SessionEnded ? attempt() : Promise.reject(error)));
  }

  #describe(error: unknown): string {
    const subject = `The MCP server ${JSON.stringify(this.#label)}`;
    return error instanceof OutcomeUnknown
      ? `${subject} failed: ${error.message}. The call may have taken effect, and was not sent again.`
      : `${subject} cannot be reached: ${errorText(error)}.`;
  }
}

type Arguments = Record<string, unknown>;

const STRINGS_AND_NUMBERS: RegExp = /"[^"\\]*(?:\\.[^"\\]*)*"|[\d.eE+-]+/g;

const isRounded = (token: string): boolean => /^-?\d{16,}$/.test(token) && String(Number(token)) !== token;

/** Does not validate against the function's schema. The server does that. */
function parseArguments(input: string): Arguments {
  let value: unknown;
  try {
    value = JSON.parse(input.trim() || "{}");
  } catch (error) {
    throw new Error(`The arguments are not valid JSON: ${errorText(error)}`);
  }
  if (typeof value !== "object" || value === null || Array.isArray(value)) {
    throw new Error("The arguments must be a JSON object.");
  }
  // A 64-bit id that lost its last digits would name some other record.
  const rounded = input.match(STRINGS_AND_NUMBERS)?.find(isRounded);
  if (rounded) throw new Error(`The number ${rounded} has too many digits to be sent exactly. Write it as a string.`);
  return value as Arguments;
}
