import { randomUUID } from "node:crypto";
import type { Stated } from "../../../../weights/model-files.ts";
import { type Conversation, NO_CONVERSATION, recipientOf, type Turn } from "../../../conversation.ts";
import { readCalls } from "../read-calls.ts";
import { DESCRIBED } from "./described.ts";
import type { CallDialect } from "./dialect.ts";
import { NATIVE } from "./native.ts";
import { SMOLLM2 } from "./smollm2.ts";

type Render = (conversation: Conversation, dialect: CallDialect) => string;

/** The smaller sizes have the same template, and were not trained to call functions. */
const SMOLLM2_HIDDEN_SIZE: number = 2048;

/** Goes by the model's files and not by its name, so that a copy or a fine-tune is known too. Throws if `render` does. */
export function chooseDialect(chatTemplate: string, stated: Stated | undefined, render: Render): CallDialect {
  if (declaresTools(render) && writesJsonCalls(render)) return NATIVE;
  if (chatTemplate.includes("named SmolLM") && stated?.hiddenSize === SMOLLM2_HIDDEN_SIZE) return SMOLLM2;
  return DESCRIBED;
}

const QUESTION: Turn = { kind: "user", text: "?" };

function declaresTools(render: Render): boolean {
  const name = randomUUID();
  const text = render({ ...NO_CONVERSATION, turns: [QUESTION], functions: [{ kind: "function", name }] }, NATIVE);
  return text.includes(name) && text.includes("<tool_call>");
}

/** Some templates put XML between the tags, and some leave calls out. The model would write what cannot be read. */
function writesJsonCalls(render: Render): boolean {
  const callee = { kind: "function", name: "probe" } as const;
  const turns: Turn[] = [QUESTION, { kind: "call", callee, text: '{"a":"b"}' }, { kind: "result", callee, text: "." }];
  try {
    const text = render({ ...NO_CONVERSATION, functions: [callee], turns }, NATIVE);
    const body = /.*<tool_call>(.*?)<\/tool_call>/s.exec(text)?.[1] ?? "";
    return readCalls(body.trim(), NO_CONVERSATION)?.[0]?.recipient === recipientOf(callee);
  } catch {
    return false;
  }
}
