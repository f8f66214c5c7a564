import type { ComponentChildren, JSX } from "preact";
import { useRef, useState } from "preact/hooks";

interface ComposerProps {
  readonly state: "ready" | "running" | "awaitingApproval";
  /** Only python and the shell can read a file. */
  readonly takesFiles: boolean;
  /** The choice of tools. */
  readonly children: ComponentChildren;
  onSend(text: string, files: readonly File[]): void;
  onStop(): void;
}

export function Composer({ state, takesFiles, children, onSend, onStop }: ComposerProps): JSX.Element {
  const [text, setText] = useState("");
  const [files, setFiles] = useState<readonly File[]>([]);
  const picker = useRef<HTMLInputElement>(null);

  function send(event: Event): void {
    event.preventDefault();
    if (state !== "ready" || text.trim() === "") return;
    onSend(text, files);
    setText("");
    setFiles([]);
  }

  function onKeyDown(event: KeyboardEvent): void {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) send(event);
    if (event.key === "Escape" && state === "running") onStop();
  }

  function attach({ currentTarget: input }: { currentTarget: HTMLInputElement }): void {
    const added = [...(input.files ?? [])];
    setFiles([...files.filter(({ name }) => !added.some((file) => file.name === name)), ...added]);
    input.value = "";
  }

  return (
    <form class="composer" onSubmit={send}>
      <textarea
        aria-label="Message"
        placeholder={state === "awaitingApproval" ? "Answer about the call first" : "Ask something"}
        rows={2}
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
        onKeyDown={onKeyDown}
      />
      <div class="buttons">
        {children}
        {takesFiles && (
          <button type="button" class="quiet" onClick={() => picker.current?.click()}>
            Attach files
          </button>
        )}
        <input ref={picker} type="file" multiple hidden onChange={attach} />
        {files.map((file) => (
          <button
            key={file.name}
            type="button"
            class="chip"
            title="Remove"
            onClick={() => setFiles(files.filter((it) => it !== file))}
          >
            <bdi>{file.name}</bdi> ×
          </button>
        ))}
        <button
          type="button"
          class="primary aside"
          aria-disabled={state === "awaitingApproval"}
          onClick={state === "running" ? onStop : send}
        >
          {state === "running" ? "Stop" : "Send"}
        </button>
      </div>
    </form>
  );
}
