/** SVG in percentages and with no view box, so that a chart takes any width while its text keeps its size. */
import { html } from "hono/html";
import { PARTS, type Part, roundsCost, sumTokens, type Tally } from "./tally.ts";
import type { Html } from "./text.ts";

/** The quantity that bar lengths and percentages show. */
export type Metric = "cost" | "tokens";

export const PART_LABELS: Readonly<Record<Part, string>> = {
  new_input: "New input",
  reread: "Re-read context",
  reasoning: "Reasoning",
  other_output: "Other output",
  tool_calls: "Tool calls",
  provider: "Priced by the provider",
};

export const partsIn = (measure: Metric): readonly Part[] =>
  measure === "cost" ? PARTS : PARTS.filter((part) => part !== "tool_calls" && part !== "provider");

/** A provider's cost cannot be divided among the parts, so where there is any, their shares are of tokens. */
export const shareMetric = ({ parts }: Tally, measure: Metric): Metric =>
  parts.provider.count > 0 ? "tokens" : measure;

export const isPartShown = ({ parts }: Tally, part: Part): boolean => part !== "provider" || parts.provider.count > 0;

export const tallySize = (tally: Tally, measure: Metric, part?: Part): bigint => {
  if (part === undefined) return measure === "cost" ? roundsCost(tally.totals) : BigInt(sumTokens(tally.totals));
  return measure === "cost" ? (tally.parts[part].pico_usd ?? 0n) : BigInt(tally.parts[part].count);
};

/** Never zero, so that it is safe as a divisor. */
export const largest = (sizes: readonly bigint[]): bigint => sizes.toSorted((a, b) => Number(b - a))[0] || 1n;

export const percent = (value: number): string => `${Number(value.toFixed(3))}%`;
export const toPercent = (size: bigint, whole: bigint): string => percent((100 * Number(size)) / Number(whole));

/** `fill` is a class of the style sheet. */
export interface Segment {
  readonly fill: string;
  readonly size: bigint;
}

export const toSegments = (tally: Tally, measure: Metric): Segment[] =>
  partsIn(measure).map((part) => ({ fill: part, size: tallySize(tally, measure, part) }));

export function stackSegments(segments: readonly Segment[], draw: (segment: Segment, from: bigint) => Html): Html[] {
  let end = 0n;
  return segments
    .filter(({ size }) => size > 0n)
    .map((segment) => {
      end += segment.size;
      return draw(segment, end - segment.size);
    });
}

/** Hidden from screen readers, since its figures are always beside it. */
export const bar = (segments: readonly Segment[], whole: bigint): Html =>
  html`<svg class="bar" aria-hidden="true">${stackSegments(
    segments,
    ({ fill, size }, from) =>
      html`<rect class="${fill}" x="${toPercent(from, whole)}" width="${toPercent(size, whole)}" height="100%"/>`,
  )}</svg>`;

export const swatch = (fill: string): Html =>
  html`<svg class="swatch" aria-hidden="true"><rect class="${fill}" width="100%" height="100%"/></svg>`;

export const legend = (total: Tally, measure: Metric): Html =>
  html`<ul class="legend">${partsIn(measure).map((part) => isPartShown(total, part) && html`<li>${swatch(part)}${PART_LABELS[part]}</li>`)}</ul>`;

/** Hatching tells neighbours apart where colour cannot. */
export const PATTERNS: Html = html`<svg class="patterns" aria-hidden="true">${Object.entries({
  reread: 45,
  other_output: -45,
  tool_calls: 90,
  billed_as_input: 45,
}).map(
  ([fill, degrees]) =>
    html`<pattern id="${fill}" width="5" height="5" patternUnits="userSpaceOnUse" patternTransform="rotate(${degrees})"><rect class="paper" width="5" height="5"/><rect width="5" height="5" opacity=".35"/><rect width="1.2" height="5" opacity=".8"/></pattern>`,
)}</svg>`;
