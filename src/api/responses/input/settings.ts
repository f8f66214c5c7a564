/** The settings that `configuration_update` items can change. */
import type { ReasoningEffort } from "../../../../harmony/message.ts";
import { decodeEffort } from "../../run/decode/common-fields.ts";
import { readReasoningSettings } from "../../run/decode/other-servers.ts";
import type { StoredItem } from "../input.ts";
import type { ValidRequest } from "../request.ts";
import type { TextFormat } from "./text-format.ts";

export interface AnswerSettings {
  readonly effort: ReasoningEffort;
  readonly format: TextFormat;
}

/** An update holds until a later one replaces it, whatever the request's own fields say. */
export function readAnswerSettings(request: ValidRequest, items: readonly StoredItem[]): AnswerSettings {
  const updates = items.filter((item) => item.type === "configuration_update");
  const effort = updates.findLast(({ reasoning }) => reasoning?.effort)?.reasoning?.effort;
  const format = updates.findLast(({ text }) => text?.format)?.text?.format;
  return {
    effort: decodeEffort(effort ?? readReasoningSettings(request).effort),
    format: format ?? request.text?.format ?? { type: "text" },
  };
}
