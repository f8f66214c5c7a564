/** The pieces that every chart is made of. A `fill` is a class in styles/charts.css. */
import type { ComponentChildren, JSX } from "preact";
import { type CostSums, describeCost } from "../../api/runs/labels.ts";
import { usdText } from "../../usage/money.ts";
import { formatUsd, formatUsdPart, toPercent } from "../format.ts";

export interface BarSegment {
  readonly fill: string;
  readonly size: number;
  readonly title?: string;
}

export const sumSegments = (segments: readonly BarSegment[]): number =>
  segments.reduce((sum, { size }) => sum + size, 0);

interface BarProps {
  readonly segments: readonly BarSegment[];
  /** The size that fills the bar. */
  readonly whole?: number;
  readonly direction?: "across" | "up";
}

/** Hidden from screen readers, since its figures are always beside it. */
export function Bar({ segments, whole = sumSegments(segments), direction = "across" }: BarProps): JSX.Element {
  const side = direction === "up" ? "height" : "width";
  return (
    <span class={`bar ${direction}`} aria-hidden="true">
      {segments
        .filter(({ size }) => size > 0)
        .map(({ fill, size, title }) => (
          <span key={fill} class={`fill ${fill}`} title={title} style={{ [side]: toPercent(size, whole) }} />
        ))}
    </span>
  );
}

export const Swatch = ({ fill }: { fill: string }): JSX.Element => <span class={`swatch fill ${fill}`} />;

/** Rounded, with the exact amount as a tooltip. */
export const Money = ({ picoUsd, whole }: { picoUsd: string | null; whole?: string | null }): JSX.Element => (
  <span title={usdText(picoUsd)}>
    {picoUsd && Number(whole) ? formatUsdPart(picoUsd, whole as string) : formatUsd(picoUsd)}
  </span>
);

export function Cost({ usage }: { usage: CostSums }): JSX.Element {
  const [amount, rest] = describeCost(usage, formatUsd).split(" + ");
  return (
    <span title={describeCost(usage, usdText)}>
      {amount}
      {rest && <small> + {rest}</small>}
    </span>
  );
}

export const Tile = (props: { name: string; note: ComponentChildren; children: ComponentChildren }): JSX.Element => (
  <div>
    <dt>{props.name}</dt>
    <dd class="figure">{props.children}</dd>
    <dd>{props.note}</dd>
  </div>
);
