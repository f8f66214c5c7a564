import type { ModelResponse, ResponseEvent } from "../../index.ts";
import { inert, styled } from "./style.ts";
import { roundsTable } from "./tables.ts";

export interface View {
  show(event: ResponseEvent): void;
  /** There is no response when the connection to a server was dropped to cancel it. */
  finish(response: ModelResponse | undefined): void;
}

const write = (text: string): unknown => process.stdout.write(text);
const indented = (text: string): string => inert(text).replaceAll("\n", "\n        ");

function reportTrouble(response: ModelResponse | undefined): void {
  if (response === undefined) console.error("\nCancelled. The server's log has the usage.");
  else if (response.status === "cancelled") console.error("Cancelled.");
  else if (response.error !== null) console.error(`error: ${response.error.message}`);
  else if (response.incomplete_details !== null)
    console.error(`The answer is incomplete: ${response.incomplete_details.reason}.`);
}

/** Everything as it happens: reasoning, calls, results, the answer, and the rounds. */
export const terminalView: View = {
  show(event: ResponseEvent): void {
    if (event.type === "response.reasoning_text.delta" || event.type === "response.reasoning_summary_text.delta")
      write(styled("dim", inert(event.delta)));
    if (event.type === "response.output_text.delta") write(inert(event.delta));
    if (event.type === "response.code_interpreter_call.in_progress") write(styled("cyan", "python  "));
    if (event.type === "response.code_interpreter_call_code.delta") write(indented(event.delta));
    if (event.type === "response.code_interpreter_call_code.done") write("\n");
    if (event.type !== "response.output_item.done") return;
    if (event.item.type !== "code_interpreter_call") write("\n");
    else for (const { logs } of event.item.outputs ?? []) write(`${styled("cyan", "result  ")}${indented(logs)}\n`);
  },
  finish(response: ModelResponse | undefined): void {
    reportTrouble(response);
    if (response !== undefined) write(`\n${styled("dim", roundsTable(response))}\n`);
  },
};

/** For a pipe: the answer alone. */
export const answerView: View = {
  show(): void {},
  finish(response: ModelResponse | undefined): void {
    const messages = response?.output.filter((item) => item.type === "message") ?? [];
    const finals = messages.filter((message) => message.phase === "final_answer");
    for (const { content } of finals.length > 0 ? finals : messages)
      write(`${content.map((part) => part.text).join("")}\n`);
    reportTrouble(response);
  },
};

export const jsonView: View = {
  show(): void {},
  finish(response: ModelResponse | undefined): void {
    if (response !== undefined) write(`${JSON.stringify(response)}\n`);
    reportTrouble(response);
  },
};
