import { errorMessage, RuntimeError } from "../../errors.ts";
import type { ModelResponse, ResponseEvent, ResponseRequest } from "../../index.ts";
import { showControls } from "../output.ts";
import type { ChatModels } from "./chat-models.ts";
import { type FilePart, saveFiles } from "./files.ts";
import { dropEncrypted, listHistory } from "./history.ts";
import { type Items, newChatId, readSavedExchanges, type SavedChat, saveChat } from "./saved.ts";
import type { ChatView } from "./views.ts";

type ApprovalRequest = Extract<ModelResponse["output"][number], { type: "mcp_approval_request" }>;

type McpCall = Extract<ModelResponse["output"][number], { type: "mcp_call" }>;

const hasEndedWell = (response: ModelResponse | undefined): boolean =>
  response?.status === "completed" || response?.status === "incomplete";

export interface ChatOptions {
  readonly view: ChatView;
  /** MCP calls that may change something are made without asking. */
  readonly approvesAll: boolean;
  /** Attached to the first question that is answered. */
  readonly files: readonly FilePart[];
  readonly dataDir: string;
  /** Keeps the conversation in the data folder. */
  readonly saves: boolean;
}

function toolFor(name: string, approvesAll: boolean): NonNullable<ResponseRequest["tools"]>[number] {
  if (name === "python") return { type: "code_interpreter", container: { type: "auto" } };
  if (name === "shell") return { type: "shell", environment: { type: "container_auto" } };
  if (name === "browser") return { type: "web_search" };
  const require_approval = approvesAll || name === "javascript" ? "never" : { never: { read_only: true } };
  return { type: "mcp", server_label: name, require_approval };
}

/** One person's conversation. It is an ordinary client of the Responses API, in this process or over HTTP. */
export class Chat {
  readonly models: ChatModels;
  readonly options: ChatOptions;
  state: SavedChat;
  /** Every answer since the start. Clearing the conversation does not undo what it used. */
  readonly responses: ModelResponse[] = [];
  /** The MCP call that is waiting for the user's approval. */
  awaited: ApprovalRequest | undefined;
  /** The index of the exchange that the files belong to. */
  #filesAt: number;
  /** The exchanges as this process last read or wrote them, as JSON. */
  #saved: string;

  constructor(models: ChatModels, state: SavedChat, options: ChatOptions) {
    this.models = models;
    this.state = state;
    this.options = options;
    this.#filesAt = state.exchanges.length;
    this.#saved = JSON.stringify(state.exchanges);
    const last = state.exchanges.at(-1)?.items.at(-1);
    if (last?.type === "mcp_approval_request") this.awaited = last as ApprovalRequest;
  }

  /** Begins another conversation with the same settings. The old one stays on disk. */
  clear(): void {
    this.state = { ...this.state, id: newChatId(), exchanges: [] };
    this.awaited = undefined;
    this.#filesAt = 0;
  }

  /** Forgets the last exchange, and returns what the user said in it. */
  async undo(): Promise<string | undefined> {
    const last = this.state.exchanges.pop();
    this.awaited = undefined;
    this.#filesAt = Math.min(this.#filesAt, this.state.exchanges.length);
    if (last !== undefined) await this.save();
    return last?.said;
  }

  /** A conversation that cannot be saved still goes on. */
  async save(): Promise<void> {
    if (!this.options.saves) return;
    const onDisk = await readSavedExchanges(this.options.dataDir, this.state.id);
    if (onDisk !== undefined && onDisk !== this.#saved) {
      this.state.id = newChatId();
      console.error(`Another process has gone on with this conversation, so this one is now ${this.state.id}.`);
    }
    this.#saved = JSON.stringify(this.state.exchanges);
    await saveChat(this.options.dataDir, this.state).catch((error: unknown) =>
      console.error(`The conversation was not saved: ${errorMessage(error)}`),
    );
  }

  /** Any reply but yes denies a pending call. Text other than yes or no goes to the model as the reason. */
  ask(said: string, signal: AbortSignal): Promise<ModelResponse["status"]> {
    const { awaited } = this;
    this.awaited = undefined;
    if (awaited !== undefined) {
      const [approve, reason] = [/^y(?:es)?$/i.test(said), /^(?:y|yes|n|no)$/i.test(said) ? undefined : said];
      return this.#send({ type: "mcp_approval_response", approval_request_id: awaited.id, approve, reason }, signal);
    }
    const files = this.state.exchanges.length === this.#filesAt ? this.options.files : [];
    return this.#send({ role: "user", content: [...files, { type: "input_text", text: said }] }, signal, said);
  }

  compact(signal: AbortSignal): Promise<ModelResponse["status"]> {
    this.awaited = undefined;
    return this.#send({ type: "compaction_trigger" }, signal, "/compact");
  }

  /** Without `said`, the item belongs to the last exchange. */
  async #send(item: Items[number], signal: AbortSignal, said?: string): Promise<ModelResponse["status"]> {
    const { view, dataDir } = this.options;
    const { exchanges } = this.state;
    let response: ModelResponse | undefined;
    let approvedCall: McpCall | undefined;
    try {
      for await (const event of this.#stream(item, this.models.tools, signal)) {
        view.show?.(event);
        if ("response" in event && event.response.status !== "in_progress") response = event.response;
        if ("item" in event && event.item.type === "mcp_call" && event.item.approval_request_id)
          approvedCall = event.item;
      }
    } finally {
      view.flush?.();
      // The call may have changed something, so the model must learn of it even if its answer is forgotten.
      if (approvedCall !== undefined && !hasEndedWell(response)) await this.#keepCall(item, approvedCall);
    }
    view.finish(response, this.models.card.context_window);
    if (response === undefined) return "cancelled";
    this.responses.push(response);
    // A question that was cancelled or failed is forgotten, so that it can be asked again.
    if (hasEndedWell(response)) {
      if (said !== undefined) exchanges.push({ said, items: [] });
      exchanges.at(-1)?.items.push(item, ...response.output);
      this.awaited = response.output.find((each) => each.type === "mcp_approval_request");
      await this.save();
    }
    for (const path of await saveFiles(this.models.runtime, response, dataDir))
      console.error(`Saved ${showControls(path)}`);
    return response.status;
  }

  async #keepCall(approval: Items[number], call: McpCall): Promise<void> {
    const items = this.state.exchanges.at(-1)?.items ?? [];
    const request = items.findLast((each) => each.type === "mcp_approval_request") as ApprovalRequest;
    const status = call.status === "in_progress" ? "incomplete" : call.status;
    items.push(approval, { ...call, status, arguments: request.arguments });
    await this.save();
  }

  /** Mends two refusals: history that was encrypted elsewhere, and an MCP server that is down, for this answer only. */
  async *#stream(item: Items[number], tools: readonly string[], signal: AbortSignal): AsyncGenerator<ResponseEvent> {
    const { system, effort, sampling, exchanges } = this.state;
    const request: ResponseRequest = {
      ...sampling,
      model: this.models.card.id,
      instructions: system,
      input: [...listHistory(exchanges), item],
      // Stored runs are what `runtime runs show` reads. Somebody else's server is given nothing to keep.
      store: this.options.saves && this.models.isLocal,
      include: ["reasoning.encrypted_content"],
      context_management: [{ type: "compaction" }],
      return_progress: true,
      reasoning: { effort },
      tools: tools.map((name) => toolFor(name, this.options.approvesAll)),
    };
    try {
      yield* this.models.runtime.stream(request, { signal });
    } catch (error) {
      if (!(error instanceof RuntimeError)) throw error;
      if (error.code === "invalid_encrypted_content" && dropEncrypted(exchanges)) {
        console.error("Part of this conversation was encrypted elsewhere. Going on from its full history.");
        return yield* this.#stream(item, tools, signal);
      }
      if (error.code !== "tool_unavailable") throw error;
      const others = tools.filter((_, index) => error.param !== `tools[${index}]`);
      if (others.length === tools.length) throw error;
      console.error(`warning: ${showControls(error.message)} Going on without them.`);
      yield* this.#stream(item, others, signal);
    }
  }
}
