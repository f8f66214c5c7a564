import type { Call, InputFile, SessionOptions, Tool, ToolResult, ToolSession } from "../../tools/tool.ts";
import { errorMessage } from "../errors.ts";
import { listCallees, type ServerCallee, serverToolName, type Toolbox } from "../model/conversation.ts";
import type { FindSource } from "./citations.ts";
import { type Container, type Containers, closeSessions } from "./containers.ts";

/** What a sandboxed tool's call needs from earlier requests. */
export interface LoadedContainer extends Pick<Call, "files" | "container" | "resumes"> {
  /** The revision that the container had before this run. */
  readonly previousRevision?: string;
}

/** Where a run's files are kept, with the record of its container. */
export interface RunStore {
  /** The container's revision from this run's first `load` on. */
  readonly revision: string;
  load(sessionName: string): Promise<LoadedContainer>;
  /** Never rejects: a failure is added to the result, for the model to read. */
  save(result: ToolResult): Promise<ToolResult>;
}

/** The server-side tools of one request, and their inputs. */
export interface ToolRequest {
  /** Keyed by the name that the model calls. */
  readonly tools: ReadonlyMap<string, Tool>;
  /** Runs with the same id share tool state. */
  readonly containerId?: string;
  readonly files?: readonly InputFile[];
  readonly options?: SessionOptions;
  readonly store?: RunStore;
}

/** Uses the configured name, since a label that a request chose could otherwise reach the session of another tool. */
export const nameSession = (callee: ServerCallee, tools: ToolRequest["tools"]): string =>
  tools.get(serverToolName(callee))?.host?.name ?? callee.server ?? serverToolName(callee);

/** One run's tool sessions. */
export class RunTools {
  readonly #request: ToolRequest;
  readonly #containers: Containers;
  readonly #key: string | null;
  readonly #sessions: Map<string, ToolSession> = new Map();
  /** Set at the first call to a sandbox, so that a run without one leaves the container free for others. */
  #hasContainer: boolean = false;

  constructor(request: ToolRequest | undefined, containers: Containers, key: string | null) {
    this.#request = request ?? { tools: new Map() };
    this.#containers = containers;
    this.#key = key;
  }

  /** Rejects only when `signal` fires. Any other failure becomes a result for the model to read. */
  async call(callee: ServerCallee, input: string, signal: AbortSignal): Promise<ToolResult> {
    const { files, store, tools } = this.#request;
    const usesSandbox = this.#openSession(callee).rest !== undefined;
    try {
      const loaded = usesSandbox ? await this.#enterContainer(nameSession(callee, tools)) : undefined;
      const result = await this.#callSession(callee, { name: callee.name, input, files, ...loaded }, signal);
      return store === undefined ? result : await store.save(result);
    } catch (error) {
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
    const { containerId, store } = this.#request;
    const isKept = containerId !== undefined && this.#hasContainer;
    const sessions = new Map([...this.#sessions].filter(([, session]) => isKept && session.rest));
    if (isKept) this.#containers.keep(this.#key, containerId, { sessions, revision: store?.revision });
    await closeSessions([...this.#sessions].filter(([name]) => !sessions.has(name)).map(([, session]) => session));
  }

  async #callSession(callee: ServerCallee, call: Call, signal: AbortSignal): Promise<ToolResult> {
    const { tools, options } = this.#request;
    const session = this.#openSession(callee);
    for (const other of this.#sessions.values()) if (session.rest && other !== session) other.releaseSandbox?.();
    const tool = tools.get(serverToolName(callee));
    try {
      return await (tool?.host ? tool.open(options, session) : session).call(call, signal);
    } catch (error) {
      // A citable session must survive a failure, or earlier citations would point to other pages.
      if (session.sourceOf === undefined || signal.aborted) {
        this.#sessions.delete(nameSession(callee, tools));
        await closeSessions([session]);
      }
      throw error;
    }
  }

  async #enterContainer(sessionName: string): Promise<Omit<LoadedContainer, "previousRevision">> {
    const { containerId, store } = this.#request;
    const { previousRevision, ...loaded } = (await store?.load(sessionName)) ?? {};
    if (containerId !== undefined && !this.#hasContainer) {
      this.#hasContainer = true;
      await this.#adopt(this.#containers.take(this.#key, containerId), previousRevision);
    }
    return loaded;
  }

  /** The kept sessions replace this run's, which have had no call yet. Those that missed a run elsewhere are closed. */
  async #adopt({ sessions, revision }: Container, storedRevision: string | undefined): Promise<void> {
    if (revision !== storedRevision) return void (await closeSessions(sessions.values()));
    const replaced = [...sessions.keys()].flatMap((name) => this.#sessions.get(name) ?? []);
    for (const [name, session] of sessions) this.#sessions.set(name, session);
    await closeSessions(replaced);
  }

  /** For a tool that has a host, it is the host's session. */
  #openSession(callee: ServerCallee): ToolSession {
    const { tools, options } = this.#request;
    const tool = tools.get(serverToolName(callee));
    if (tool === undefined) throw new Error(`The run asked for ${serverToolName(callee)}, which is not permitted.`);
    const name = nameSession(callee, tools);
    const session = this.#sessions.get(name) ?? (tool.host?.tool ?? tool).open({ ...options, key: this.#key });
    this.#sessions.set(name, session);
    return session;
  }
}
