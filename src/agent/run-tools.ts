import type { InputFile, SessionOptions, Tool, ToolResult, ToolSession } from "../../tools/tool.ts";
import { errorMessage } from "../errors.ts";
import { listCallees, type ServerCallee, serverToolName, type Toolbox } from "../model/conversation.ts";
import type { FindSource } from "./citations.ts";
import { type Container, type Containers, closeSessions } from "./containers.ts";

/** The server-side tools of one request, and their inputs. */
export interface ToolRequest {
  /** Keyed by the name that the model calls. */
  readonly tools: ReadonlyMap<string, Tool>;
  /** Runs with the same id share tool state. */
  readonly containerId?: string;
  readonly files?: readonly InputFile[];
  readonly options?: SessionOptions;
}

/** One run's tool sessions. */
export class RunTools {
  readonly #request: ToolRequest;
  readonly #containers: Containers;
  readonly #key: string | null;
  /** Taken at the first call, so that a run without calls leaves the container free for others. */
  #container: Container | undefined;

  constructor(request: ToolRequest | undefined, containers: Containers, key: string | null) {
    this.#request = request ?? { tools: new Map() };
    this.#containers = containers;
    this.#key = key;
  }

  /** Rejects only when `signal` fires. Any other failure becomes a result for the model to read. */
  async call(callee: ServerCallee, input: string, signal: AbortSignal): Promise<ToolResult> {
    const session = this.#openSession(callee);
    const usesSandbox = session.rest !== undefined;
    for (const other of this.#container?.values() ?? []) if (usesSandbox && other !== session) other.releaseSandbox?.();
    try {
      return await session.call({ name: callee.name, input, files: this.#request.files }, signal);
    } catch (error) {
      // A citable session must survive a failure, or earlier citations would point to other pages.
      if (session.sourceOf === undefined || signal.aborted) {
        this.#container?.delete(sessionName(callee));
        await closeSessions([session]);
      }
      signal.throwIfAborted();
      return { output: `[ERROR] The ${serverToolName(callee)} tool failed: ${errorMessage(error)}`, failed: true };
    }
  }

  /** Undefined if none of the tools that the model was offered can be cited. */
  findCitationSource(offered: Toolbox): FindSource | undefined {
    const served = listCallees(offered).filter((callee) => callee.kind === "builtin");
    const cited = served.find((callee) => this.#request.tools.get(serverToolName(callee))?.canBeCited);
    return cited && ((...place) => this.#openSession(cited).sourceOf?.(...place));
  }

  async close(): Promise<void> {
    const { containerId } = this.#request;
    const sessions = [...(this.#container ?? [])];
    const lasting = new Map(sessions.filter(([, session]) => containerId !== undefined && session.rest));
    if (containerId !== undefined) this.#containers.keep(this.#key, containerId, lasting);
    await closeSessions(sessions.filter(([name]) => !lasting.has(name)).map(([, session]) => session));
  }

  #openSession(callee: ServerCallee): ToolSession {
    const { tools, containerId = "", options } = this.#request;
    this.#container ??= this.#containers.take(this.#key, containerId);
    const session = this.#container.get(sessionName(callee)) ?? tools.get(serverToolName(callee))?.open(options);
    if (session === undefined) throw new Error(`The run asked for ${serverToolName(callee)}, which is not permitted.`);
    this.#container.set(sessionName(callee), session);
    return session;
  }
}

/** Uses the configured name, since a label that a request chose could otherwise reach the session of another tool. */
const sessionName = (callee: ServerCallee): string => callee.server ?? serverToolName(callee);
