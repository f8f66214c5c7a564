import type { JSX } from "preact";
import { MESSAGE_LABELS } from "../../api/runs/labels.ts";
import type { RoundMessage } from "../../audit/runs/record.ts";
import { Markdown } from "./markdown.tsx";

/** One thing that the model said or a tool returned, under its name. */
export function Message({ message }: { message: RoundMessage }): JSX.Element {
  const { type, text } = message;
  const hasFailed = type === "result" && message.failed;
  return (
    <div class={`message ${hasFailed ? "failed" : type}`}>
      <span class="speaker">
        {hasFailed ? "Error" : MESSAGE_LABELS[type]}
        {type === "call" && <bdi> {message.name}</bdi>}
      </span>
      {(type === "call" || type === "result") && <pre>{text.trimEnd() || "(nothing)"}</pre>}
      {type === "analysis" && <p class="plain">{text}</p>}
      {(type === "final" || type === "commentary") && <Markdown text={text} />}
    </div>
  );
}
