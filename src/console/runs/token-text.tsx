import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { countText } from "../../usage/count-text.ts";
import type { ColouredSpan } from "./colour-prompt.ts";

/** A whole context would take the browser a second to lay out, at each step through the rounds. */
const SHOWN_CHARACTERS: number = 12_000;

/** The control tokens after which a new line makes the text easier to read. */
const MESSAGE_ENDS: RegExp = /^<\|(?:end|call|return)\|>$/;

interface TokenTextProps {
  readonly label: string;
  readonly spans: readonly ColouredSpan[];
}

/** Text as the model has it. It shows its end first, where the new part is. */
export function TokenText({ label, spans }: TokenTextProps): JSX.Element {
  const [isWhole, setIsWhole] = useState(false);
  const box = useRef<HTMLElement>(null);
  const total = spans.reduce((sum, { text }) => sum + text.length, 0);
  const hidden = isWhole ? 0 : Math.max(total - SHOWN_CHARACTERS, 0);
  useLayoutEffect(() => box.current?.scrollTo(0, isWhole ? 0 : box.current.scrollHeight), [isWhole]);

  let end = 0;
  const shown = spans.map(({ text, control, part }) => {
    const start = end;
    end += text.length;
    if (end <= hidden) return null;
    const classes = [part, control && "control", control && MESSAGE_ENDS.test(text) && "last"];
    return (
      <span key={start} class={classes.filter(Boolean).join(" ")}>
        {text.slice(Math.max(hidden - start, 0))}
      </span>
    );
  });
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it.
    <section class="tokens" aria-label={label} tabIndex={0} ref={box}>
      {hidden > 0 && (
        <button type="button" onClick={() => setIsWhole(true)}>
          Show {countText(hidden)} earlier characters
        </button>
      )}
      {shown}
    </section>
  );
}
