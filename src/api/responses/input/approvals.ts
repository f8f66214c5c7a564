import { invalid } from "../../run/decode/fields.ts";
import type { History } from "../../run/decode/history.ts";
import type { ItemByType, StoredItem } from "../input.ts";
import { mcpCallee } from "../server-tools.ts";

/** A call runs only in the request that approves it, and only if no item shows that it already ran. */
export class Approvals {
  pending: ItemByType<"mcp_approval_request"> | undefined;
  readonly #answers: Map<string, ItemByType<"mcp_approval_response">> = new Map();
  readonly #asked: Set<string> = new Set();
  readonly #made: Set<string | null | undefined> = new Set();
  readonly #input: ReadonlySet<StoredItem>;

  constructor(items: readonly StoredItem[], input: readonly StoredItem[]) {
    this.#input = new Set(input);
    for (const item of items) {
      if (item.type === "mcp_approval_response") this.#answers.set(item.approval_request_id, item);
      if (item.type === "mcp_approval_request") this.#asked.add(item.id);
      if (item.type === "mcp_call") this.#made.add(item.approval_request_id);
    }
  }

  add(history: History, item: ItemByType<"mcp_approval_request" | "mcp_approval_response">, param: string): void {
    if (item.type === "mcp_approval_response") {
      if (this.#asked.has(item.approval_request_id)) return;
      const id = JSON.stringify(item.approval_request_id);
      throw invalid(`${param}.approval_request_id`, `no mcp_approval_request has the id ${id}`);
    }
    if (this.#made.has(item.id) || this.pending?.id === item.id) return;
    const answer = this.#answers.get(item.id);
    if (answer?.approve && this.#input.has(answer)) {
      if (this.pending !== undefined) throw invalid(param, "only one call can be approved at a time");
      this.pending = item;
      return;
    }
    const refusal = answer?.approve ? "The call was not made." : "The user did not approve this call.";
    history.builtinCall(mcpCallee(item), item.arguments, [refusal, answer?.reason].filter(Boolean).join(" "));
  }
}
