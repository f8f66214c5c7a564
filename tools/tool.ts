/** A file in a sandbox's `/mnt/data`. */
export interface ToolFile {
  /** Its path below that folder, with `/` between the parts and no `..` among them. */
  readonly name: string;
  readonly bytes: Uint8Array;
}

/** A file that a request brings, or that its container holds. It is read only by a sandbox that lacks it. */
export interface InputFile extends Pick<ToolFile, "name"> {
  /** The same for the same file in a later request. */
  readonly identity: string;
  /** Undefined if it has been deleted since the request came. */
  read(): Promise<Uint8Array | undefined>;
}

/** What is stored of a container's `/mnt/data`, besides its files. */
export interface SavedContainer {
  /** Files that the user has deleted. Each deletion has an identity of its own. */
  readonly deleted: readonly Omit<InputFile, "read">[];
  /** The sandbox's own archive of all that is not among the files. */
  readonly archive?: Pick<InputFile, "read">;
}

/** What a call did to a saved container, besides the files that it hands back. */
export interface ContainerChanges {
  /** The identity under which those files are to come back in later calls. */
  readonly identity: string;
  /** The files that are no longer to come back. */
  readonly removed: readonly string[];
  /** Replaces the archive. */
  readonly archive?: Uint8Array;
}

/** What a browser call showed. Each has one cursor. */
export type Visit =
  | { readonly type: "search"; readonly query: string }
  | { readonly type: "open_page"; readonly url: string }
  | { readonly type: "find_in_page"; readonly url: string; readonly pattern: string };

export interface Source {
  readonly url: string;
  readonly title: string;
  /** The lines that were cited, or a search result's snippet, without link markers. */
  readonly excerpt: string;
}

/** How one of the shell's commands ended. The runtime's own warnings are part of `stderr`. */
export interface CommandResult {
  readonly stdout: string;
  readonly stderr: string;
  /** Null after a timeout. */
  readonly exitCode: number | null;
}

export interface ToolResult {
  /** What the model reads. An exception, a timeout or bad arguments are described here like any other result. */
  readonly output: string;
  readonly failed: boolean;
  /** The request's limit on such calls was reached, so this one was not made, and is not billed. */
  readonly isOverLimit?: boolean;
  /** The files that this call made or changed, plots included. */
  readonly files?: readonly ToolFile[];
  /** Set when the call had a `container`. */
  readonly changes?: ContainerChanges;
  /** Set by the shell's `exec`, also when the command could not be started. */
  readonly command?: CommandResult;
  /** The variables of the container's earlier calls are gone. `output` tells the model, and this tells the client. */
  readonly stateLost?: boolean;
  /** Set by the browser. A failed call has it too, as far as its arguments could be parsed, but takes no cursor. */
  readonly visit?: Visit;
  /** A search's results, or the page that was opened or searched. */
  readonly sources?: readonly Source[];
}

export interface Call {
  /** The function, in a tool that has several: `search` for `browser.search`. */
  readonly name?: string;
  /** As the model wrote it: code for python, and otherwise what should be a JSON object. */
  readonly input: string;
  /** All of the files of the request and its container. A tool that cannot use files ignores them. */
  readonly files?: readonly InputFile[];
  readonly container?: SavedContainer;
  /** Earlier requests called this tool, so a new session has to report the loss. It says what became of their files. */
  readonly resumes?: "saved" | "unsaved";
}

/** A tool's state for one run, or for several that follow each other. Calls come one at a time. */
export interface ToolSession {
  /** Rejects when `signal` fires, and the session is then of no more use. */
  call(call: Call, signal: AbortSignal): Promise<ToolResult>;
  /** Suspends a session that is kept between runs. Until its next call it uses no CPU, and blocks no other session. */
  rest?(): void;
  /** Called before the run's other sandbox is used, so that two runs cannot each hold one and deadlock. */
  releaseSandbox?(): void;
  /** What a citation of these lines refers to. Undefined for a cursor that is unknown, or has no one page behind it. */
  sourceOf?(cursor: number, firstLine: number, lastLine: number): Source | undefined;
  close(): Promise<void>;
}

/** The part of a search's results that the model read, and the URL of every result, in order. */
export interface ShownResults {
  readonly output: string;
  readonly urls: readonly string[];
}

export type EarlierVisit = Visit & { readonly shown?: ShownResults };

/** What a request says about its tools. All but `key` are for the browser. */
export interface SessionOptions {
  /** The name of the request's API key. Sandboxes are shared fairly between keys. */
  readonly key?: string | null;
  /** These narrow the operator's lists, and never widen them. A domain stands for its subdomains too. */
  readonly allowedDomains?: readonly string[];
  readonly blockedDomains?: readonly string[];
  /** What earlier requests of this turn showed. They hold the first cursors, and are loaded again only if used. */
  readonly earlierVisits?: readonly EarlierVisit[];
  /** The caller may not read the operator's folder of documents. */
  readonly hidesFolder?: boolean;
  readonly maxSearches?: number;
  /** How many calls may open a page, or look in one. */
  readonly maxFetches?: number;
}

export interface ToolFunction {
  readonly name: string;
  readonly description?: string;
  /** A JSON Schema. */
  readonly parameters: Readonly<Record<string, unknown>>;
  readonly isReadOnly?: boolean;
}

export interface Listing {
  readonly description?: string;
  readonly functions: readonly ToolFunction[];
}

export interface Tool {
  /** Its code runs in a sandbox, whose state lasts as long as the request's container. Its calls need no approval. */
  readonly usesContainer?: boolean;
  /** The model may cite what it shows. Its sessions then have `sourceOf`. */
  readonly canBeCited?: boolean;
  /** It searches the operator's folder, or can open nothing else, so it is no use to a caller who may not read that. */
  readonly needsFolder?: boolean;
  /** The functions to declare, for a tool that the model was not trained on. Rejects if it cannot be reached. */
  list?(): Promise<Listing>;
  /** Runs a self-test. Resolves to a few words on what works, or rejects with the cause and how to fix it. */
  check(): Promise<string>;
  /** The tool in whose sandbox this one works, and that tool's configured name. The two share one session. */
  readonly host?: { readonly name: string; readonly tool: Tool };
  /** Costs nothing until the first call. Given its host's session, it has no state of its own, and needs no closing. */
  open(options?: SessionOptions, hostSession?: ToolSession): ToolSession;
  close(): Promise<void>;
}
