import { describeCommand } from "../../../tools/shell/describe-command.ts";
import type { ModelResponse, ResponseEvent } from "../../index.ts";
import { hasColour, printJson, showControls, styled } from "../output.ts";
import type { MarkdownStream } from "./markdown.ts";
import { roundsTable } from "./tables.ts";

export interface ChatView {
  show?(event: ResponseEvent): void;
  /** Called when the events have ended, also by an error. */
  flush?(): void;
  /** There is no response when the connection to a server was dropped to cancel it. */
  finish(response: ModelResponse | undefined, contextTokens: number): void;
}

const write = (text: string): unknown => process.stdout.write(text);
const indented = (text: string): string => showControls(text).replaceAll("\n", "\n        ");

const labelled = (label: string, text: string): string => `${styled("cyan", label.padEnd(8))}${indented(text)}\n`;

const firstLines = (text: string): string => text.replace(/^((?:.*\n){10})[\s\S]+/, "$1…");

/** The text to show once an item is done: a page's heading, or the start of any other result. */
function renderItemEnd(item: ModelResponse["output"][number]): string {
  switch (item.type) {
    case "code_interpreter_call":
      return (item.outputs ?? [])
        .map((output) => (output.type === "logs" ? labelled("result", output.logs) : ""))
        .join("");
    case "shell_call":
      return labelled("shell", item.action.commands.join("\n"));
    case "shell_call_output":
      return item.output
        .map(({ outcome, ...streams }) => ({
          ...streams,
          exitCode: outcome.type === "exit" ? outcome.exit_code : null,
        }))
        .map((command) => labelled("result", firstLines(describeCommand(command))))
        .join("");
    case "web_search_call": {
      const { action, output = "" } = item;
      const [label, what] =
        action.type === "search"
          ? ["search", action.query]
          : action.type === "open_page"
            ? ["open", action.url]
            : ["find", action.pattern];
      return labelled(label, what || item.arguments) + labelled("result", output.replace(/\n.*/s, ""));
    }
    case "mcp_approval_request":
    case "mcp_call": {
      const result = item.type === "mcp_call" ? (item.output ?? item.error?.message) : undefined;
      return (
        labelled("call", `${item.server_label}.${item.name} ${item.arguments}`) +
        (result === undefined ? "" : labelled("result", firstLines(result)))
      );
    }
    case "compaction":
      return styled("dim", "The conversation so far has been summarised, to free the context.\n");
    default:
      return item.type === "mcp_list_tools" ? "" : "\n";
  }
}

function renderSources(response: ModelResponse | undefined): string {
  const parts = response?.output.flatMap((item) => (item.type === "message" ? item.content : [])) ?? [];
  const cited = parts.flatMap((part) => part.annotations).filter((annotation) => annotation.type === "url_citation");
  const titles = new Map(cited.map(({ url, title }) => [url, title]));
  const lines = [...titles].map(
    ([url, title], index) => `${index + 1}. ${showControls(`${title} ${url}`.replace(/\s+/g, " ").trim())}\n`,
  );
  return lines.length === 0 ? "" : `\nSources\n${lines.join("")}`;
}

const FORCING_REASONS: Readonly<Record<NonNullable<ModelResponse["answer_forced"]>, string>> = {
  max_tool_calls: "it had reached the limit on tool calls",
  max_rounds: "it had reached the limit on rounds",
  context_full: "the context was nearly full",
  reasoning_budget: "its budget for reasoning was spent",
  repeated_mistake: "it kept making the same mistake",
  repeated_call: "it kept making the same calls",
  repeated_reasoning: "it kept repeating its reasoning",
};

function reportProblems(response: ModelResponse | undefined): void {
  const cause = response?.answer_forced;
  if (cause) console.error(`The model was made to answer, since ${FORCING_REASONS[cause]} (${showControls(cause)}).`);
  if (response?.truncated) console.error("Part of the conversation was left out, to fit the context.");
  if (response === undefined) console.error("\nCancelled. The server's log has the usage.");
  else if (response.status === "cancelled") console.error("Cancelled.");
  else if (response.error !== null) console.error(`error: ${showControls(response.error.message)}`);
  else if (response.incomplete_details !== null)
    console.error(`The answer is incomplete: ${response.incomplete_details.reason}.`);
}

const CLEAR_LINE: string = "\r\u001b[K";

const describeShare = (part: number, whole: number): string =>
  `${part.toLocaleString("en-US")} of ${whole.toLocaleString("en-US")} tokens (${Math.floor((100 * part) / whole)}%)`;

/** After a compaction alone, the last round's size says nothing of the next prompt's. */
function describeContext({ usage }: ModelResponse, contextTokens: number): string {
  if (!usage?.context_tokens || usage.rounds.at(-1)?.kind === "compaction") return "";
  return `\ncontext: ${describeShare(usage.context_tokens, contextTokens)}`;
}

/** Everything as it happens: reasoning, calls, results, the answer, and the rounds. */
export async function openTerminalView(): Promise<ChatView> {
  // Without styles, Markdown's own marks are the best rendering of it.
  const Renderer = hasColour() ? (await import("./markdown.ts")).MarkdownStream : undefined;
  let markdown: MarkdownStream | undefined;
  let showsProgress = false;

  function flush(): void {
    write((showsProgress ? CLEAR_LINE : "") + (markdown?.end() ?? ""));
    showsProgress = false;
    markdown = undefined;
  }

  function show(event: ResponseEvent): void {
    if (showsProgress || event.type === "response.output_item.done") flush();
    if (event.type === "runtime.prompt_progress" && process.env.TERM !== "dumb") {
      write(styled("dim", `Reading the prompt: ${describeShare(event.done_tokens, event.total_tokens)}`));
      showsProgress = true;
    }
    if (event.type === "response.reasoning_text.delta" || event.type === "response.reasoning_summary_text.delta")
      write(styled("dim", showControls(event.delta)));
    if (event.type === "response.output_text.delta") {
      markdown ??= Renderer && new Renderer();
      write(markdown?.push(showControls(event.delta)) ?? showControls(event.delta));
    }
    if (event.type === "response.code_interpreter_call.in_progress") write(styled("cyan", "python  "));
    if (event.type === "response.code_interpreter_call_code.delta") write(indented(event.delta));
    if (event.type === "response.code_interpreter_call_code.done") write("\n");
    if (event.type === "response.output_item.done") write(renderItemEnd(event.item));
  }

  function finish(response: ModelResponse | undefined, contextTokens: number): void {
    reportProblems(response);
    if (response === undefined) return;
    const figures = roundsTable(response) + describeContext(response, contextTokens);
    write(`${renderSources(response)}\n${styled("dim", figures)}\n`);
  }
  return { show, flush, finish };
}

/** For a pipe: the answer alone. */
export const answerView: ChatView = {
  finish(response: ModelResponse | undefined): void {
    const messages = response?.output.filter((item) => item.type === "message") ?? [];
    const finals = messages.filter((message) => message.phase === "final_answer");
    for (const { content } of finals.length > 0 ? finals : messages)
      write(`${content.map((part) => part.text).join("")}\n`);
    write(renderSources(response));
    reportProblems(response);
  },
};

export const jsonView: ChatView = {
  finish(response: ModelResponse | undefined): void {
    if (response !== undefined) printJson(response);
    reportProblems(response);
  },
};
