import { randomUUID } from "node:crypto";
import type { Stated } from "../../../../weights/model-files.ts";
import { type Conversation, NO_CONVERSATION, type Turn, toRecipient } from "../../../conversation.ts";
import { readCalls } from "../read-calls.ts";
import { DESCRIBED } from "./described.ts";
import type { CallDialect } from "./dialect.ts";
import { NATIVE } from "./native.ts";
import { SMOLLM2 } from "./smollm2.ts";

type Render = (conversation: Conversation, dialect: CallDialect) => string;

/** The smaller sizes have the same template, and were not trained to call functions. */
const SMOLLM2_HIDDEN_SIZE: number = 2048;

/** Uses the model's files and not its name, so that copies and fine-tunes match too. Throws if `render` does. */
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

/** Some templates put XML between the tags, and some leave calls out. Such a model's calls could not be parsed. */
function writesJsonCalls(render: Render): boolean {
  const callee = { kind: "function", name: "probe" } as const;
  const turns: Turn[] = [QUESTION, { kind: "call", callee, text: '{"a":"b"}' }, { kind: "result", callee, text: "." }];
  try {
    const text = render({ ...NO_CONVERSATION, functions: [callee], turns }, NATIVE);
    const body = /.*<tool_call>(.*?)<\/tool_call>/s.exec(text)?.[1] ?? "";
    return readCalls(body.trim(), NO_CONVERSATION)?.[0]?.recipient === toRecipient(callee);
  } catch {
    return false;
  }
}
