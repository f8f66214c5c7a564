import type { ReasoningEffort } from "../../../harmony/message.ts";
import { RuntimeError } from "../../errors.ts";
import type { ModelResponse, ResponseEvent, ResponseRequest, Runtime } from "../../index.ts";
import { showControls } from "../output.ts";
import { type FilePart, saveFiles } from "./files.ts";
import type { ChatView } from "./views.ts";

export const EFFORTS: readonly ReasoningEffort[] = ["low", "medium", "high"];

export type ChatRuntime = Omit<Runtime, "respond">;

type Items = Extract<ResponseRequest["input"], unknown[]>;
type ApprovalRequest = Extract<ModelResponse["output"][number], { type: "mcp_approval_request" }>;

export interface ChatOptions {
  readonly view: ChatView;
  readonly tools: readonly string[];
  /** MCP calls that may change something are made without asking. */
  readonly approvesAll: boolean;
  readonly effort: ReasoningEffort;
  /** Attached to the first question. */
  readonly files: readonly FilePart[];
  readonly dataDir: string;
}

function toolFor(name: string, approvesAll: boolean): NonNullable<ResponseRequest["tools"]>[number] {
  if (name === "python") return { type: "code_interpreter", container: { type: "auto" } };
  if (name === "browser") return { type: "web_search" };
  const require_approval = approvesAll || name === "javascript" ? "never" : { never: { read_only: true } };
  return { type: "mcp", server_label: name, require_approval };
}

/** One person's conversation. It is an ordinary client of the Responses API, in this process or over HTTP. */
export class Chat {
  readonly runtime: ChatRuntime;
  readonly options: ChatOptions;
  effort: ReasoningEffort;
  /** Every answer since the start. Clearing the conversation does not undo what it used. */
  readonly responses: ModelResponse[] = [];
  /** The MCP call that is waiting for the user's approval. */
  awaited: ApprovalRequest | undefined;
  #items: Items = [];

  constructor(runtime: ChatRuntime, options: ChatOptions) {
    this.runtime = runtime;
    this.options = options;
    this.effort = options.effort;
  }

  clear(): void {
    this.#items = [];
    this.awaited = undefined;
  }

  async ask(said: string, signal: AbortSignal): Promise<ModelResponse["status"]> {
    const { view, dataDir } = this.options;
    const input = [...this.#items, this.#itemFor(said)];
    this.awaited = undefined;
    let response: ModelResponse | undefined;
    for await (const event of this.#stream(input, this.options.tools, signal)) {
      view.show?.(event);
      if ("response" in event && event.response.status !== "in_progress") response = event.response;
    }
    view.finish(response);
    if (response === undefined) return "cancelled";
    this.responses.push(response);
    // A question that was cancelled or failed is forgotten, so that it can be asked again.
    if (response.status === "completed" || response.status === "incomplete") {
      this.#items = [...input, ...response.output];
      this.awaited = response.output.find((item) => item.type === "mcp_approval_request");
    }
    for (const path of await saveFiles(this.runtime, response, dataDir)) console.error(`Saved ${showControls(path)}`);
    return response.status;
  }

  /** An MCP server that is down is left out of this answer, and tried again for the next. */
  async *#stream(input: Items, tools: readonly string[], signal: AbortSignal): AsyncGenerator<ResponseEvent> {
    const request: ResponseRequest = {
      model: this.runtime.model.id,
      input,
      store: false,
      reasoning: { effort: this.effort },
      tools: tools.map((name) => toolFor(name, this.options.approvesAll)),
    };
    try {
      yield* this.runtime.stream(request, { signal });
    } catch (error) {
      if (!(error instanceof RuntimeError && error.code === "tool_unavailable")) throw error;
      const others = tools.filter((_, index) => error.param !== `tools[${index}]`);
      if (others.length === tools.length) throw error;
      console.error(`warning: ${showControls(error.message)} Going on without them.`);
      yield* this.#stream(input, others, signal);
    }
  }

  /** Any reply but yes denies a pending call. Text other than yes or no goes to the model as the reason. */
  #itemFor(text: string): Items[number] {
    if (this.awaited !== undefined) {
      const [approve, reason] = [/^y(?:es)?$/i.test(text), /^(?:y|yes|n|no)$/i.test(text) ? undefined : text];
      return { type: "mcp_approval_response", approval_request_id: this.awaited.id, approve, reason };
    }
    const files = this.#items.length === 0 ? this.options.files : [];
    return { role: "user", content: [...files, { type: "input_text", text }] };
  }
}
