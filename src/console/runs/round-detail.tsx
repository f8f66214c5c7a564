import type { ComponentChildren, JSX } from "preact";
import { useMemo } from "preact/hooks";
import { listOddities, ROUND_PART_LABELS } from "../../api/runs/labels.ts";
import type { WireRound } from "../../api/runs/wire.ts";
import type { RoundPartName } from "../../audit/runs/round-parts.ts";
import { countText, pluralize } from "../../usage/count-text.ts";
import { formatDuration } from "../format.ts";
import { Bar, Money, Swatch } from "../parts/figures.tsx";
import { Message } from "../parts/message.tsx";
import { colourPrompt } from "./colour-prompt.ts";
import { OTHER_PARTS, OUTPUT_PARTS, PART_MEANINGS, PROMPT_PARTS, toPartSegments } from "./measures.ts";
import { TokenText } from "./token-text.tsx";

export function RoundDetail({ rounds, index }: { rounds: readonly WireRound[]; index: number }): JSX.Element {
  const round = rounds[index] as WireRound;
  const { entry, text } = round;
  const prompt = useMemo(() => (text && entry.input_tokens !== 0 ? colourPrompt(rounds, index) : []), [rounds, index]);
  const times = Object.entries({ prefill: entry.prefill_ms, decode: entry.decode_ms, tool: entry.tool_ms });
  return (
    <section class="card round" aria-label={`Round ${entry.round}`}>
      <header>
        <h2>Round {entry.round}</h2>
        {[...listOddities(entry), ...entry.repairs].map((flag) => (
          <span key={flag} class="tag warn">
            {flag}
          </span>
        ))}
        <span class="soft aside">
          {times.flatMap(([name, ms]) => (ms === null ? [] : `${name} ${formatDuration(ms)}`)).join(" · ")}
        </span>
      </header>
      {entry.context_tokens === 0 && entry.tool && <p class="soft">This round only makes a call, and has no tokens.</p>}
      {text?.exact === false && (
        <p class="soft">
          The provider renders its own prompt. This text is our rendering, so its colours end at about the right places.
        </p>
      )}
      <div class="sides">
        <Side name="Prompt" tokens={entry.input_tokens} round={round} names={PROMPT_PARTS}>
          {prompt.length > 0 && <TokenText label="Prompt text" spans={prompt} />}
        </Side>
        <Side name="Output" tokens={entry.output_tokens} round={round} names={OUTPUT_PARTS} extras={OTHER_PARTS}>
          {text && text.output.length > 0 && <TokenText label="Output text" spans={text.output} />}
        </Side>
      </div>
      {text && text.messages.length > 0 && (
        <div class="messages">
          {text.messages.map((message, at) => (
            <Message key={at} message={message} />
          ))}
        </div>
      )}
    </section>
  );
}

interface SideProps {
  readonly name: string;
  readonly tokens: number | null;
  readonly round: WireRound;
  readonly names: readonly RoundPartName[];
  /** Parts that cost something and are not tokens. */
  readonly extras?: readonly RoundPartName[];
  readonly children: ComponentChildren;
}

function Side({ name, tokens, round, names, extras = [], children }: SideProps): JSX.Element {
  const { entry, parts } = round;
  const undiscounted = (entry.cached_tokens ?? 0) - (entry.billed_cached_tokens ?? 0);
  const rows = [...names, ...extras].map((each) => {
    const part = parts[each];
    if (part === undefined) return null;
    return (
      <tr key={each}>
        <th scope="row" title={PART_MEANINGS[each]}>
          <Swatch fill={each} />
          {ROUND_PART_LABELS[each]}
          {each === "cached" && undiscounted > 0 && (
            <small title={`The cache rule is ${entry.cache_rule}.`}> billed as input</small>
          )}
        </th>
        <td>{each === "provider" ? "" : countText(part.count)}</td>
        <td>
          {part.pico_usd === null && parts.provider ? (
            "not split"
          ) : (
            <Money picoUsd={part.pico_usd} whole={entry.cost_pico_usd} />
          )}
        </td>
      </tr>
    );
  });
  return (
    <div class="side">
      <h3>
        {name} <span class="soft">{tokens === null ? "unknown" : pluralize(tokens, "token")}</span>
      </h3>
      <Bar segments={toPartSegments(round, names)} />
      <table class="parts" aria-label={`${name}: tokens and cost of each part`}>
        <tbody>{rows}</tbody>
      </table>
      {children}
    </div>
  );
}
