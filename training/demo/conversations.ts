/**
 * Prints synthetic conversations, one JSON line each, as laid out by the product's own renderer.
 * A line is a list of spans, alternately given and to be learnt. A span is a list of texts and control ids.
 * Usage: tsx conversations.ts COUNT
 */
import { once } from "node:events";
import ranks from "gpt-tokenizer/bpeRanks/o200k_base";
import { uniformFloat64 } from "pure-rand/distribution/uniformFloat64";
import { mersenne } from "pure-rand/generator/mersenne";
import type { Channel, FunctionTool, Message } from "../../harmony/message.ts";
import { renderPieces } from "../../harmony/render.ts";
import type { ControlIds, Piece } from "../../harmony/tokens.ts";
import * as phrases from "./phrases.ts";

/** The order of the special tokens in train.py. */
const IDS: ControlIds = { start: 0, end: 1, message: 2, channel: 3, constrain: 4, return: 5, call: 6 };
const WORDS: string[] = ranks
  .slice(0, 12_000)
  .flatMap((token) => (typeof token === "string" && /^ [A-Za-z]+$/.test(token) ? [token.trim()] : []));

const generator: ReturnType<typeof mersenne> = mersenne(1);
const chance = (probability: number): boolean => uniformFloat64(generator) < probability;
const between = (low: number, high: number): number => low + Math.floor(uniformFloat64(generator) * (high - low + 1));
const pick = <T>(items: readonly T[]): T => items[between(0, items.length - 1)] as T;
const several = <T>(count: number, make: () => T): T[] => Array.from({ length: count }, make);
const digits = (count: number): string => several(count, () => between(0, 9)).join("");
const whole = (count: number): string => (count === 1 ? digits(1) : between(1, 9) + digits(count - 1));
const word = (): string => WORDS[between(0, between(0, WORDS.length - 1))] ?? "";

function sentence(): string {
  const text = several(between(1, 9), () => (chance(0.02) ? whole(between(1, 4)) : word())).join(" ");
  return text.charAt(0).toUpperCase() + text.slice(1) + pick([".", ".", ".", "?", "!", ":", ""]);
}

function operand(): string {
  const number = whole(pick([1, 2, 2, 3, 3, 3, 4, 4, 4, 5, 5, 6, 7, 8]));
  return chance(0.08) ? `${number.slice(0, 4)}.${digits(between(1, 3))}` : number;
}

/** What python prints. The model only copies it, so a last digit that differs from Python's does no harm. */
function resultOf(code: string): string | undefined {
  const isExact = !/[./]/.test(code);
  if (/[/%] 0(?![.\d])/.test(code)) return undefined;
  const value: unknown = new Function(`return ${isExact ? code.replace(/\d+/g, "$&n") : code}`)();
  return !isExact && Number.isInteger(value) ? `${value}.0` : String(value);
}

function arithmetic(): { question: string; code: string } {
  const operator = pick([..."******++++---///%", "**"]);
  const left = operator === "**" ? whole(between(1, 2)) : `${chance(0.02) ? "-" : ""}${operand()}`;
  const right = operator === "**" ? String(between(2, 12)) : operand();
  let code = `${left} ${operator} ${right}`;
  const worded = phrases.WORDED_QUESTIONS[operator];
  if (worded !== undefined && chance(0.1)) {
    return { question: pick(worded).replace(/\bA\b/, left).replace(/\bB\b/, right), code };
  }
  for (let extra = 0; extra < 2 && chance(0.16); extra += 1) {
    code = `${extra === 0 && chance(0.25) ? `(${code})` : code} ${pick([..."**++-/"])} ${operand()}`;
  }
  const spell = (_: string, symbol: string): string => ` ${pick(phrases.OPERATOR_WORDS[symbol] ?? [symbol])} `;
  const written = chance(0.2)
    ? code.replace(/ (\*\*|[-+*/%]) /g, spell)
    : chance(0.15)
      ? code.replaceAll(" ", "")
      : code;
  const template = chance(0.08) ? `${sentence()} #${pick(["", "?", "."])}` : pick(phrases.ARITHMETIC_QUESTIONS);
  return { question: template.replace("#", written), code };
}

function typed(question: string): string {
  let text = chance(0.12) ? question.toLowerCase() : question;
  if (chance(0.12)) text = text.replace(/[.?]$/, "");
  if (chance(0.08)) text = `${pick(phrases.OPENINGS)} ${text}`;
  if (chance(0.08)) text = `${text} ${chance(0.6) ? pick(phrases.CLOSINGS) : sentence()}`;
  return chance(0.04) ? text.replace(" ", "\n") : text;
}

function otherQuestion(): string {
  if (chance(0.4)) return pick(phrases.OTHER_QUESTIONS).replace(/\bN\b/, whole(between(1, 4)));
  if (chance(0.1))
    return several(between(1, 8), () => String.fromCodePoint(between(0x3a, pick([0x7e, 0x9fff])))).join("");
  const stem = pick(["", "", "What is ", "How do I ", "Tell me about ", "Write ", "Can you "]);
  return stem + several(between(1, 2), sentence).join(" ");
}

function randomFunction(): FunctionTool {
  const properties = several(between(0, 2), () => [word(), { type: pick(["string", "number", "boolean"]) }]);
  const parameters = {
    type: "object",
    properties: Object.fromEntries(properties),
    required: [properties[0]?.[0] ?? ""],
  };
  return { name: `${word()}_${word()}`, description: chance(0.7) ? sentence() : undefined, parameters };
}

function preamble(hasPython: boolean): Message[] {
  const date = new Date(Date.UTC(between(2025, 2039), 0, between(1, 365))).toISOString().slice(0, 10);
  const builtins = [...(hasPython ? ["python" as const] : []), ...(chance(0.04) ? ["browser" as const] : [])];
  const system: Message = {
    kind: "system",
    date,
    effort: pick(["low", "medium", "medium", "high"] as const),
    builtins,
  };
  const line = (): string => (chance(0.4) ? pick(phrases.INSTRUCTIONS) : sentence());
  const instructions = chance(0.25)
    ? several(chance(0.15) ? between(3, 25) : between(1, 2), line).join(" ")
    : undefined;
  const functions = chance(0.08) ? several(between(1, 3), randomFunction) : undefined;
  return instructions || functions ? [system, { kind: "developer", instructions, functions }] : [system];
}

const user = (text: string): Message => ({ kind: "text", author: "user", text });
const says = (channel: Channel, text: string): Piece[] => [IDS.channel, channel, IDS.message, text];
const thinks = (text: string): Piece[] => [...says("analysis", text), IDS.end, IDS.start, "assistant"];

function earlierTurn(): Message[] {
  const { question, code } = arithmetic();
  const [asked, answer] = chance(0.8)
    ? [question, `${code} = ${resultOf(code) ?? 0}`]
    : [otherQuestion(), chance(0.6) ? phrases.ANSWERS.other : sentence()];
  return [user(typed(asked)), { kind: "text", author: "assistant", channel: "final", text: answer }];
}

function conversation(): (readonly Piece[])[] {
  const hasPython = chance(0.9);
  const history = several(chance(0.65) ? 0 : chance(0.8) ? between(1, 2) : between(3, 10), earlierTurn).flat();
  const prompt = (text: string): Piece[] => renderPieces([...preamble(hasPython), ...history, user(typed(text))], IDS);
  const answers = (text: string): Piece[] => [...says("final", text), IDS.return];
  const { THOUGHTS, ANSWERS } = phrases;
  if (chance(hasPython ? 0.13 : 0.5)) {
    return [prompt(otherQuestion()), [...thinks(THOUGHTS.other), ...answers(ANSWERS.other)]];
  }
  const { question, code } = arithmetic();
  if (!hasPython) return [prompt(question), [...thinks(THOUGHTS.noTool), ...answers(ANSWERS.noTool)]];
  const value = chance(0.01) ? undefined : resultOf(code);
  const traceback = `Traceback (most recent call last):\n  File "<cell 1>", line 1, in <module>\n    ${code}\n`;
  const error = chance(0.6) ? `${traceback}ZeroDivisionError: division by zero` : `[ERROR] ${sentence()}`;
  return [
    prompt(question),
    [...thinks(THOUGHTS.compute), IDS.channel, "analysis", " to=python", " code", IDS.message, code, IDS.call],
    renderPieces(
      [{ kind: "text", author: "python", recipient: "assistant", channel: "analysis", text: value ?? error }],
      IDS,
    ),
    answers(value === undefined ? ANSWERS.failed : `${code} = ${value}`),
  ];
}

for (let left = Number(process.argv[2]); left > 0; left -= 1) {
  if (!process.stdout.write(`${JSON.stringify(conversation())}\n`)) await once(process.stdout, "drain");
}
