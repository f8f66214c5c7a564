import type { SessionOptions, Source, Tool, ToolFile, ToolResult, ToolSession } from "../../tools/tool.ts";
import { messageOf } from "../errors.ts";
import { type ServerCallee, toolOf } from "../model/conversation.ts";
import { type Container, type Containers, closeAll } from "./containers.ts";

export interface InputFile extends Pick<ToolFile, "name"> {
  /** The same for the same file in a later request. */
  readonly identity: string;
  /** Undefined if it has been deleted since the request came. */
  read(): Promise<Uint8Array | undefined>;
}

/** What a request says of the tools that the runtime runs for it. */
export interface ToolRequest {
  /** By the name that the model calls each. */
  readonly tools: ReadonlyMap<string, Tool>;
  /** With this, state is taken over from the last run that had the same id, and left for the next. */
  readonly containerId?: string;
  readonly files?: readonly InputFile[];
  readonly browsing?: SessionOptions & { readonly maxSearches?: number; readonly maxFetches?: number };
}

const failure = (text: string): ToolResult => ({ output: `[ERROR] ${text}`, failed: true });

async function contentsOf(files: readonly InputFile[]): Promise<ToolFile[]> {
  const contents: ToolFile[] = [];
  for (const { name, read } of files) {
    const bytes = await read();
    if (bytes !== undefined) contents.push({ name, bytes });
  }
  return contents;
}

/** One run's tool sessions. */
export class RunTools {
  readonly #request: ToolRequest;
  readonly #containers: Containers;
  readonly #key: string | null;
  #held: Container | undefined;
  #searches: number = 0;
  #fetches: number = 0;

  constructor(request: ToolRequest | undefined, containers: Containers, key: string | null) {
    this.#request = request ?? { tools: new Map() };
    this.#containers = containers;
    this.#key = key;
  }

  /** Rejects only when `signal` fires. Whatever else goes wrong is for the model to read. */
  async call(callee: ServerCallee, input: string, signal: AbortSignal): Promise<ToolResult> {
    const tool = toolOf(callee);
    const { files = [], browsing } = this.#request;
    if (tool === "browser" && callee.name === "search" && ++this.#searches > (browsing?.maxSearches ?? Infinity))
      return { ...failure("No more searches are allowed. Answer with what you have found."), isOverLimit: true };
    if (tool === "browser" && callee.name !== "search" && ++this.#fetches > (browsing?.maxFetches ?? Infinity))
      return { ...failure("No more pages may be read. Answer with what you have found."), isOverLimit: true };
    const { sessions, givenFiles } = this.#container;
    // A request chooses an MCP server's label, which must not lead to a session that the container has for another tool.
    const owner = callee.server ?? tool;
    const session = this.#session(tool, owner);
    // Runs that each held one kind of sandbox and waited for the other would wait for ever.
    if (tool === "python") sessions.get("javascript")?.rest?.();
    const fresh = tool === "python" ? files.filter(({ name, identity }) => givenFiles.get(name) !== identity) : [];
    for (const { name, identity } of fresh) givenFiles.set(name, identity);
    try {
      return await session.call({ name: callee.name, input, files: await contentsOf(fresh) }, signal);
    } catch (error) {
      // A browser's cursors must outlast a failure, or a citation would name another page.
      if (tool !== "browser" || signal.aborted) {
        sessions.delete(owner);
        if (tool === "python") givenFiles.clear();
        await Promise.allSettled([session.close()]);
      }
      signal.throwIfAborted();
      return failure(`The ${tool} tool failed: ${messageOf(error)}`);
    }
  }

  sourceOf(cursor: number, firstLine: number, lastLine: number): Source | undefined {
    return this.#session("browser").sourceOf?.(cursor, firstLine, lastLine);
  }

  async close(): Promise<void> {
    if (this.#held === undefined) return;
    const { containerId } = this.#request;
    const { sessions, givenFiles } = this.#held;
    const lasting = new Map([...sessions].filter(([, session]) => containerId !== undefined && session.rest));
    if (containerId !== undefined) this.#containers.keep(this.#key, containerId, { sessions: lasting, givenFiles });
    await closeAll([...sessions].filter(([tool]) => !lasting.has(tool)).map(([, session]) => session));
  }

  /** Taken at the first call, so that a run which makes none leaves it where it is. */
  get #container(): Container {
    this.#held ??= this.#containers.take(this.#key, this.#request.containerId ?? "");
    return this.#held;
  }

  #session(tool: string, owner: string = tool): ToolSession {
    const { sessions } = this.#container;
    const session = sessions.get(owner) ?? this.#request.tools.get(tool)?.open(this.#request.browsing);
    if (session === undefined) throw new Error(`The run asked for ${tool}, which is not permitted.`);
    sessions.set(owner, session);
    return session;
  }
}
