import { automatonRule } from "../ebnf/automaton-rules.ts";
import type { Rules, Term } from "../ebnf/rules.ts";
import { inUtf8 } from "../ebnf/spelling.ts";
import { type Budget, inContext, TooLarge } from "../refusal.ts";
import { type Automaton, explore, intersect, MAX_STATES, minimize } from "../regex/automaton.ts";
import { regexAutomaton } from "../regex/regex.ts";
import { decimalsBetween, placesIn } from "./decimals.ts";
import { type Branch, having, keywordError, listPlaces, locateAll, unsatisfiable } from "./schema.ts";

const KEYWORDS: readonly string[] = ["minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf"];
/** Digits are limited so that the value is finite, and so that a model cannot write them for ever. */
const ANY_NUMBER: string = String.raw`-?(0|[1-9]\d{0,20})(\.\d{1,24})?([eE][+-]?\d\d?)?`;
const MAX_MAGNITUDE: number = 1e21;
/** Below 2^53, where a double still holds the multiple that was written. */
const MAX_MULTIPLE: number = 1e15 - 1;
const MIN_PLACES: number = 17;
const WHOLE_FORMATS: ReadonlyMap<unknown, Readonly<Record<"minimum" | "maximum", number>>> = new Map([
  ["int32", { minimum: -(2 ** 31), maximum: 2 ** 31 - 1 }],
  ["int64", { minimum: -(2 ** 63), maximum: 2 ** 63 - 1 }],
]);

function nextAbove(value: number): number {
  if (value === 0) return Number.MIN_VALUE;
  const double = Float64Array.of(value);
  const bits = new BigInt64Array(double.buffer);
  bits[0] = (bits[0] ?? 0n) + (value > 0 ? 1n : -1n);
  return double[0] ?? value;
}

/** The least double that `branch` allows, or with a `sign` of -1, minus the greatest. */
function findBound(branch: Branch, inclusive: "minimum" | "maximum", exclusive: string, sign: 1 | -1): number {
  const bounds = branch.flatMap(({ keywords: { [inclusive]: closed, [exclusive]: open, format } }) => [
    // Draft 4 marks a bound as exclusive with `true`.
    ...(typeof closed === "number" ? [open === true ? nextAbove(sign * closed) : sign * closed] : []),
    ...(typeof open === "number" ? [nextAbove(sign * open)] : []),
    sign * (WHOLE_FORMATS.get(format)?.[inclusive] ?? -sign * Infinity),
  ]);
  return Math.max(...bounds);
}

interface Limits {
  readonly min: number;
  readonly max: number;
  readonly divisors: readonly number[];
}

function readNumberLimits(branch: Branch): Limits {
  const divisors = having(branch, "multipleOf").map((schema) => {
    // Validators divide doubles, and so disagree on whether 0.07 is a multiple of 0.01.
    if (Number.isInteger(schema.keywords.multipleOf)) return Number(schema.keywords.multipleOf);
    throw keywordError([schema], ["multipleOf"], "is supported only for whole numbers");
  });
  const isWhole = branch.some(({ keywords: { format } }) => WHOLE_FORMATS.has(format));
  return {
    min: findBound(branch, "minimum", "exclusiveMinimum", 1),
    max: -findBound(branch, "maximum", "exclusiveMaximum", -1),
    divisors: isWhole ? [1, ...divisors] : divisors,
  };
}

export function allowsNumber(branch: Branch, value: number): boolean {
  const { min, max, divisors } = readNumberLimits(branch);
  return min <= value && value <= max && divisors.every((divisor) => value % divisor === 0);
}

/** Parsing rounds a bound like 9223372036854775807 either way, and other languages compare with what was written. */
function safeBounds(min: number, max: number): [number, number] {
  const raised = (it: number): number => (Number.isInteger(it) && !Number.isSafeInteger(it) ? nextAbove(it) : it);
  const [least, most] = [raised(min), -raised(-max)];
  return least <= most ? [least, most] : [min, max];
}

/** The fewest digits to append to reach a multiple, from `remainder`. A leading 1 preserves their count. */
function shortestEnding(remainder: number, divisor: number): number {
  for (let scale = 1; ; scale *= 10) {
    const ending = (divisor - ((remainder * scale) % divisor)) % divisor;
    if (ending < scale) return scale + ending;
  }
}

/** Remainders with the same shortest ending are equivalent, so a round divisor needs few states. */
function multiplesDfa(divisor: number, budget: Budget): Automaton {
  if (divisor > MAX_STATES) throw new TooLarge();
  const byEnding = new Map<number, number>();
  function standIn(remainder: number): number {
    const ending = shortestEnding(remainder, divisor);
    if (!byEnding.has(ending)) byEnding.set(ending, remainder);
    return byEnding.get(ending) ?? remainder;
  }
  return explore(0, budget, (remainder) => ({
    accepts: remainder === 0,
    edges: Array.from("-0123456789", (character) => ({
      range: [character.charCodeAt(0), character.charCodeAt(0)],
      target: character === "-" ? remainder : standIn((remainder * 10 + Number(character)) % divisor),
    })),
  }));
}

export function numberRule(rules: Rules, branch: Branch, type: "number" | "integer"): Term {
  const { budget } = rules;
  const { min, max, divisors } = readNumberLimits(branch);
  const written = branch.flatMap(({ keywords }) => KEYWORDS.map((it) => keywords[it])).filter(Number.isFinite);
  const isWhole = type === "integer" || divisors.length > 0;
  const places = isWhole ? 0 : Math.max(MIN_PLACES, ...written.map((bound) => placesIn(Number(bound)) + 1));
  const ceiling = divisors.some((it) => it > 1) ? MAX_MULTIPLE : MAX_MAGNITUDE;
  const [least, most] = safeBounds(min, max);
  const [low, high] = [Math.max(least, -ceiling), Math.min(most, ceiling)];

  const isFree = !isWhole && written.length === 0;
  const source = isFree ? ANY_NUMBER : low > high ? undefined : decimalsBetween(low, high, places);
  const impossible = (): Term => rules.never(unsatisfiable(branch, KEYWORDS));
  if (source === undefined) return impossible();
  return rules.once(`number ${source} ${divisors}`, () =>
    inContext(
      locateAll(branch, ["type", ...KEYWORDS]),
      () => {
        const range = regexAutomaton(source, "whole", budget);
        // Intersection multiplies the numbers of states, so the range is minimized first.
        const automaton = divisors.reduce(
          (sofar, it) => intersect(sofar, multiplesDfa(it, budget), budget),
          divisors.length === 0 ? range : minimize(range, budget),
        );
        return automaton.length === 0 ? impossible() : automatonRule(rules, automaton, inUtf8);
      },
      listPlaces(branch, divisors.some((it) => it > 1) ? ["multipleOf"] : KEYWORDS),
    ),
  );
}
