import type { ReasoningEffort } from "../../../harmony/message.ts";
import type { ModelResponse, ResponseRequest, Runtime } from "../../index.ts";
import type { View } from "./views.ts";

export const EFFORTS: readonly ReasoningEffort[] = ["low", "medium", "high"];

export type ChatRuntime = Omit<Runtime, "respond">;

/** One person's conversation. It is an ordinary client of the Responses API, in this process or over HTTP. */
export class Chat {
  readonly runtime: ChatRuntime;
  readonly hasPython: boolean;
  effort: ReasoningEffort;
  /** Every answer since the start. Clearing the conversation does not undo what it used. */
  readonly responses: ModelResponse[] = [];
  readonly #view: View;
  #items: Extract<ResponseRequest["input"], unknown[]> = [];

  constructor(runtime: ChatRuntime, view: View, hasPython: boolean, effort: ReasoningEffort) {
    this.runtime = runtime;
    this.#view = view;
    this.hasPython = hasPython;
    this.effort = effort;
  }

  clear(): void {
    this.#items = [];
  }

  async ask(question: string, signal: AbortSignal): Promise<ModelResponse["status"]> {
    const input = [...this.#items, { role: "user" as const, content: question }];
    const request: ResponseRequest = {
      model: this.runtime.model.id,
      input,
      store: false,
      reasoning: { effort: this.effort },
      tools: this.hasPython ? [{ type: "code_interpreter", container: { type: "auto" } }] : [],
    };
    let response: ModelResponse | undefined;
    for await (const event of this.runtime.stream(request, { signal })) {
      this.#view.show(event);
      if ("response" in event && event.response.status !== "in_progress") response = event.response;
    }
    this.#view.finish(response);
    if (response === undefined) return "cancelled";
    this.responses.push(response);
    // A question that was cancelled or failed is forgotten, so that it can be asked again.
    if (response.status === "completed" || response.status === "incomplete")
      this.#items = [...input, ...response.output];
    return response.status;
  }
}
