/** Parses a JSON body in slices, since one `JSON.parse` of a million values holds the event loop for half a second. */
import { RuntimeError } from "../../errors.ts";
import { yieldToEventLoop } from "../../model/event-loop.ts";
import { findStringEnd, MAX_JSON_DEPTH } from "../../parse-json.ts";

/** Listing an object's keys cannot be sliced, and is slow for a wide one. */
const MAX_KEYS: number = 20_000;
/** A list is copied whenever it grows. No field takes one this long. */
const MAX_ENTRIES: number = 1_000_000;
const SLICE_VALUES: number = 10_000;
/** Scanning and parsing this many characters of strings takes as long as one value. */
const CHARACTERS_PER_VALUE: number = 100;

const COLON: RegExp = /\s*:/y;

type Container = unknown[] | Record<string, unknown>;

/** An array or object whose end has not been reached. */
interface Frame {
  readonly isArray: boolean;
  readonly openAt: number;
  /** Where the members that are not yet in `built` begin, and the work that had been scanned there. */
  pendingAt: number;
  pendingWork: number;
  /** Where its latest member begins. */
  memberAt: number;
  members: number;
  /** Undefined while it is small enough to be parsed with its parent. */
  built?: Container;
  /** Its latest member, if that was built in slices. */
  child?: Child;
}

interface Child {
  readonly value: Container | string;
  readonly openAt: number;
  readonly closeAt: number;
}

const beyondLimit = (problem: string, remedy: string): RuntimeError =>
  new RuntimeError({ code: "invalid_json", problem, remedy });

/**
 * Gives what `JSON.parse` would. `countParts` is told of objects, arrays, keys and strings before they are allocated,
 * and may throw.
 */
export async function parseBody(
  text: string,
  countParts: (parts: number) => void,
  sliceValues: number = SLICE_VALUES,
): Promise<unknown> {
  const slices = parseSlices(text, countParts, sliceValues);
  for (let step = slices.next(); ; step = slices.next()) {
    if (step.done) return step.value;
    await yieldToEventLoop(text.length / CHARACTERS_PER_VALUE);
  }
}

function* parseSlices(
  text: string,
  countParts: (parts: number) => void,
  sliceValues: number,
): Generator<void, unknown> {
  // The whole text is read as the one member of an array.
  const outermost: Frame = { isArray: true, openAt: -1, pendingAt: 0, pendingWork: 0, memberAt: 0, members: 1 };
  const outer: Frame[] = [];
  const longString = (sliceValues + 1) * CHARACTERS_PER_VALUE;
  let [frame, parts, values, yieldedWork] = [outermost, 0, 0, 0];
  const build = (at: number, work: number): void => {
    countParts(parts);
    parts = 0;
    addMembers(text, frame, at);
    Object.assign(frame, { pendingAt: at + 1, pendingWork: work, child: undefined });
  };

  for (let at = 0; at < text.length; at += 1) {
    const character = text[at];
    if (character === '"') {
      const limit = Math.min(at + longString, text.length);
      const closeAt = findStringEnd(text, at, limit);
      parts += 1;
      if (closeAt < limit) at = closeAt;
      else {
        const child = yield* parseLongString(text, at, longString);
        adopt(frame, child);
        at = child.closeAt;
      }
    } else if (character === "{" || character === "[") {
      if (outer.push(frame) > MAX_JSON_DEPTH)
        throw beyondLimit(`The body is nested more than ${MAX_JSON_DEPTH} levels deep.`, "Flatten it.");
      const pendingWork = ++values + at / CHARACTERS_PER_VALUE;
      frame = { isArray: character === "[", openAt: at, pendingAt: at + 1, pendingWork, memberAt: at + 1, members: 1 };
      parts += 1;
    } else if (character === "," || character === "}" || character === "]") {
      const parent = outer.at(-1);
      if (parent === undefined || character === (frame.isArray ? "}" : "]"))
        throw new SyntaxError(`Unexpected ${character} at position ${at}`);
      const work = ++values + at / CHARACTERS_PER_VALUE;
      const isDue = frame.child !== undefined || work - frame.pendingWork > sliceValues;
      if (isDue || (character !== "," && frame.built !== undefined)) build(at, work);
      if (character !== ",") {
        if (frame.built !== undefined) adopt(parent, { value: frame.built, openAt: frame.openAt, closeAt: at });
        frame = outer.pop() as Frame;
      } else if (++frame.members > MAX_KEYS && !frame.isArray)
        throw beyondLimit(`The body has an object with more than ${MAX_KEYS} keys.`, "Send fewer.");
      else if (frame.members > MAX_ENTRIES)
        throw beyondLimit(`The body has a list with more than ${MAX_ENTRIES} entries.`, "Send fewer.");
      else frame.memberAt = at + 1;
      if (work - yieldedWork <= sliceValues) continue;
      yieldedWork = work;
      yield;
    }
  }
  if (frame !== outermost) throw new SyntaxError("Unexpected end of JSON input");
  countParts(parts);
  if (outermost.child === undefined) return JSON.parse(text);
  addMembers(text, outermost, text.length);
  return outermost.child.value;
}

function adopt(parent: Frame, child: Child): void {
  if (parent.child !== undefined) throw new SyntaxError(`No comma before position ${child.openAt}`);
  parent.child = child;
}

/** Each escape costs as much as many plain characters, so a string of millions is parsed in pieces too. */
function* parseLongString(text: string, openAt: number, pieceCharacters: number): Generator<void, Child> {
  const wholeEscapes = new RegExp(String.raw`(?:[^"\\]{1,10}|\\u.{4}|\\.){1,${Math.ceil(pieceCharacters / 10)}}`, "y");
  wholeEscapes.lastIndex = openAt + 1;
  let value = "";
  while (text[wholeEscapes.lastIndex] !== '"') {
    const piece = wholeEscapes.exec(text);
    if (piece === null) throw new SyntaxError(`Unterminated string at position ${openAt}`);
    value += JSON.parse(`"${piece[0]}"`);
    yield;
  }
  const closeAt = wholeEscapes.lastIndex;
  COLON.lastIndex = closeAt + 1;
  if (COLON.test(text))
    throw beyondLimit(
      `The body has a key of more than ${pieceCharacters - CHARACTERS_PER_VALUE} characters.`,
      "Shorten it.",
    );
  return { value, openAt, closeAt };
}

/** Parses the frame's members up to `endAt`. A child that is built already is parsed as a placeholder. */
function addMembers(text: string, frame: Frame, endAt: number): void {
  const { isArray, child, pendingAt } = frame;
  const members =
    child === undefined
      ? text.slice(pendingAt, endAt)
      : `${text.slice(pendingAt, child.openAt)}[]${text.slice(child.closeAt + 1, endAt)}`;
  const entries: [string, unknown][] | unknown[] = isArray
    ? JSON.parse(`[${members}]`)
    : Object.entries(JSON.parse(`{${members}}`));
  const isWhole = pendingAt === frame.openAt + 1 && text[endAt] !== ",";
  if (entries.length === 0 && !isWhole) throw new SyntaxError(`No value before position ${endAt}`);

  frame.built ??= isArray ? [] : {};
  const { built } = frame;
  if (Array.isArray(built)) {
    for (const entry of entries) built.push(entry);
    if (child !== undefined) built[built.length - 1] = child.value;
    return;
  }
  if (child !== undefined) {
    const [key = ""] = Object.keys(JSON.parse(`{${text.slice(frame.memberAt, child.openAt)}[]}`));
    entries.push([key, child.value]);
  }
  // Assigning to `__proto__` would set the prototype.
  for (const [key, value] of entries as [string, unknown][])
    Object.defineProperty(built, key, { value, enumerable: true, writable: true, configurable: true });
}
