/** What the model cannot read is refused in the message that a request asks about, and is a note in any other. */
import type { Attachments } from "../../files/attachments.ts";
import { invalid } from "../../run/decode/fields.ts";
import { joinParts, type TextPart } from "../../run/decode/history.ts";
import { leaveOut } from "../../run/decode/left-out.ts";
import type { StoredItem } from "../input.ts";
import { type ItemContent, toTextPart } from "./content.ts";

export const isUserMessage = (item: StoredItem): boolean => item.type === "message" && item.role === "user";

const isSetting = (item: StoredItem): boolean =>
  item.type === "additional_tools" ||
  item.type === "configuration_update" ||
  (item.type === "message" && item.role !== "assistant");

/** The last user message, unless the model has begun to answer it. */
export function findJustAsked(items: readonly StoredItem[], lastQuestion: number): StoredItem | undefined {
  const question = items[lastQuestion];
  if (question?.type !== "message" || !items.slice(lastQuestion + 1).every(isSetting)) return undefined;
  // Clients deliver a tool's picture in a user message of its own, after the tool's result.
  const isFromTool =
    items[lastQuestion - 1]?.type.endsWith("_output") &&
    typeof question.content !== "string" &&
    question.content.every((part) => "left_out" in part);
  return isFromTool ? undefined : question;
}

interface Reading {
  readonly param: string;
  readonly isJustAsked: boolean;
  /** The request has a tool that can open an attached file. */
  readonly readsFiles: boolean;
}

export async function readUserContent(
  content: ItemContent,
  attachments: Attachments,
  { param, isJustAsked, readsFiles }: Reading,
): Promise<string> {
  if (typeof content === "string") return content;
  const texts: TextPart[] = [];
  for (const [at, part] of content.entries()) {
    if (isJustAsked && "left_out" in part) throw unreadable(part.left_out, `${param}[${at}]`);
    if (part.type === "input_file" && (isJustAsked || readsFiles))
      texts.push({ text: await attachments.add(part, `${param}[${at}]`, !isJustAsked), isApart: true });
    else texts.push(toTextPart(part));
  }
  return joinParts(texts);
}

const unreadable = (type: string, param: string): Error =>
  type === "input_file"
    ? invalid(`${param}.file_url`, "not supported; upload the file, or send it as file_data")
    : invalid(`${param}.type`, leaveOut(type).refusal.reason);
