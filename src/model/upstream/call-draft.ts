/** Puts a reply's calls together from their pieces, which providers split, number and repeat in many ways. */
import { isDeepStrictEqual } from "node:util";
import { isJsonObject } from "../../../harmony/message.ts";
import { parseJson } from "../../parse-json.ts";
import type { ToolCallChunk } from "./chunks.ts";

const isObjectText = (text: string): boolean => text.trimEnd().endsWith("}") && isJsonObject(parseJson(text));

const areSameArguments = (one: string, other: string): boolean =>
  one === other || (isObjectText(one) && isDeepStrictEqual(parseJson(one), parseJson(other)));

/** A gateway that has joined a call's pieces to its repeat sends the object twice in one piece. */
function removeRepeat(piece: string): string {
  const half = piece.slice(0, piece.length / 2);
  return half + half === piece && isObjectText(half) ? half : piece;
}

export class CallDraft {
  readonly index: ToolCallChunk["index"];
  id: ToolCallChunk["id"];
  name: string = "";
  /** What the provider wants back with the call. */
  readonly returnedFields: Record<string, unknown> = {};
  /** The start of the arguments that has been passed on, and so cannot change. */
  shown: string = "";
  /** A new version of the arguments begins at each piece with which the provider may have started over. */
  readonly #versions: string[] = [""];

  constructor(index: ToolCallChunk["index"]) {
    this.index = index;
  }

  get arguments(): string {
    const [first = "", last = ""] = [this.#versions[0], this.#versions.at(-1)];
    if (this.#versions.length === 1) return first || "{}";
    const joined = this.#versions.join("");
    return [joined, last, first].find((it) => it.startsWith(this.shown) && isObjectText(it)) ?? joined;
  }

  /** Takes the text that is safe to pass on. An empty object is not, since some providers open every call with one. */
  takeUnshown(): string {
    const [first = ""] = this.#versions;
    if ("{}".startsWith(first)) return "";
    const unshown = first.slice(this.shown.length);
    this.shown = first;
    return unshown;
  }

  add({ id, function: given, returnedFields }: ToolCallChunk): void {
    this.id ||= id;
    Object.assign(this.returnedFields, returnedFields);
    // A server that parses Harmony badly leaves the rest of the header in the name.
    const name = given?.name?.replace(/<\|.*/s, "").trim() ?? "";
    this.name = name.startsWith(this.name) ? name : this.name + name;

    const piece = removeRepeat(given?.arguments ?? "");
    const current = this.#versions.pop() ?? "";
    const mayStartOver =
      current !== "" && piece.startsWith("{") && (piece.startsWith(current) || isObjectText(current));
    this.#versions.push(...(mayStartOver ? [current, piece] : [current + piece]));
  }

  /** Some servers give no index, or the same one to every call. */
  isFollowedBy({ id, function: given }: ToolCallChunk): boolean {
    if (!given?.name) return false;
    if (id && this.id) return id !== this.id;
    const [own = "", piece] = [this.#versions.at(-1), given.arguments ?? ""];
    if (!given.name.startsWith(this.name)) return own !== "";
    return isObjectText(piece) && own !== "{}" && isObjectText(own) && !areSameArguments(own, piece);
  }

  /** Some servers send a call again, whole, under the next index. */
  repeats(other: CallDraft): boolean {
    const isNamesake = Boolean(this.id) && this.id === other.id && this.name === other.name;
    return isNamesake && areSameArguments(this.arguments, other.arguments);
  }
}

export function addCallPiece(drafts: CallDraft[], piece: ToolCallChunk): void {
  let draft = drafts.findLast(({ index }) => typeof piece.index !== "number" || index === piece.index);
  if (draft === undefined || draft.isFollowedBy(piece)) {
    draft = new CallDraft(piece.index);
    drafts.push(draft);
  }
  draft.add(piece);
}
