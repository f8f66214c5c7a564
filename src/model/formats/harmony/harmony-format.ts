import { CODING_NAMESPACES, isCodingTool } from "../../../../harmony/coding-strings.ts";
import type { DeveloperContent, FunctionTool, Message, Namespace } from "../../../../harmony/message.ts";
import { HarmonyParser } from "../../../../harmony/parser.ts";
import { dropFinishedAnalysis, renderPieces } from "../../../../harmony/render.ts";
import { newInlineBudget, simplifySchema } from "../../../../harmony/schema-simplify.ts";
import { CONTROLS, type ControlIds, controlMarker, type Encoding, type Piece } from "../../../../harmony/tokens.ts";
import { answerGrammar, harmonyGrammar } from "../../../grammar/harmony-grammar.ts";
import {
  type ClientTool,
  type Conversation,
  type FollowUp,
  findCallee,
  followUpText,
  type HostedTool,
  isBrowser,
  isPython,
  listCallees,
  type Toolbox,
  type Turn,
  takesJson,
  toRecipient,
} from "../../conversation.ts";
import type { Tokenizer } from "../../tokenizer/tokenizer.ts";
import type { OutputEnd, OutputReader, PromptFormat, PromptSegment } from "../format.ts";
import { HarmonyReader } from "./harmony-reader.ts";

/** Undefined unless the tokenizer has all of Harmony's control tokens. */
export function harmonyEncoding(tokenizer: Tokenizer): Encoding | undefined {
  const entries = CONTROLS.map((control) => [control, tokenizer.markers.get(controlMarker(control))]);
  if (entries.some(([, id]) => id === undefined)) return undefined;
  return { controlIds: Object.fromEntries(entries) as ControlIds, bytesOf: tokenizer.bytesOf };
}

export class HarmonyFormat implements PromptFormat {
  readonly knowsTools: boolean = true;
  /** Fixed by the format. Published generation configs have left out `<|call|>`, so they are not consulted. */
  readonly stopIds: readonly number[];
  readonly #encoding: Encoding;

  constructor(encoding: Encoding, endOfTextId: number | undefined) {
    this.#encoding = encoding;
    this.stopIds = [encoding.controlIds.return, encoding.controlIds.call, endOfTextId].filter((id) => id !== undefined);
  }

  begin(conversation: Conversation): PromptSegment {
    const { instructions, responseFormat, effort, date, builtins, turns, answerStart } = conversation;
    const hasTools = listDeclared(conversation).some(({ isTrained }) => !isTrained);
    const hasDeveloper = instructions !== undefined || hasTools || responseFormat !== undefined;
    const developer: Message = { kind: "developer", instructions, responseFormat, ...declareTools(conversation) };
    const messages: Message[] = [
      { kind: "system", effort, date, builtins, namespaces: declareTrained(conversation) },
      ...(hasDeveloper ? [developer] : []),
      ...dropFinishedAnalysis(turns.map(toMessage)),
    ];
    if (answerStart === undefined) return this.#openTurn(conversation, messages);
    return {
      pieces: [...renderPieces(messages, this.#encoding.controlIds, "final"), answerStart],
      newReader: () => this.#newReader(conversation, "final"),
      buildGrammar: () => undefined,
    };
  }

  resume(conversation: Conversation, followUp: FollowUp, { interruptedIn }: OutputEnd): PromptSegment {
    const messages = followUpMessages(followUp);
    const opening = followUp.next === "answer" ? this.#openAnswer(messages) : this.#openTurn(conversation, messages);
    const closing = interruptedIn === undefined ? [] : [this.#encoding.controlIds.end];
    return { ...opening, pieces: [...closing, ...opening.pieces] };
  }

  declaredName(recipient: string): string {
    return recipient;
  }

  /** The tokens from one message's end through the header of each message that may follow. */
  listPhrases(conversation: Conversation): Piece[][] {
    const ids = this.#encoding.controlIds;
    const calls = listCallees(conversation).map((callee) => toMessage({ kind: "call", callee, text: "" }));
    const headers = [
      ...(["analysis", "final"] as const).map((channel) => renderPieces([], ids, channel)),
      ...calls
        .map((call) => renderPieces([call], ids))
        .map((pieces) => pieces.slice(0, pieces.indexOf(ids.message) + 1)),
    ];
    return headers.map((header) => [ids.end, ...header]);
  }

  /** The prompt's last message says where the output begins. Plain text is taken for the start of an answer. */
  readerAfter(ids: readonly number[]): OutputReader {
    const start = ids.lastIndexOf(this.#encoding.controlIds.start);
    const parser = new HarmonyParser(this.#encoding, start < 0 ? "final" : "nothing");
    if (start >= 0) parser.skip(ids.slice(start));
    return new HarmonyReader(parser, this.stopIds);
  }

  #openTurn(toolbox: Toolbox, messages: readonly Message[]): PromptSegment {
    const { controlIds } = this.#encoding;
    return {
      pieces: renderPieces(messages, controlIds),
      newReader: () => this.#newReader(toolbox, "role"),
      buildGrammar: (plan) => harmonyGrammar(plan, controlIds),
    };
  }

  /** The whole header is given: after a bare `<|end|>`, gpt-oss is reported to open another analysis. */
  #openAnswer(messages: readonly Message[]): PromptSegment {
    const { controlIds } = this.#encoding;
    return {
      pieces: renderPieces(messages, controlIds, "final"),
      newReader: () => new HarmonyReader(new HarmonyParser(this.#encoding, "final"), this.stopIds, true),
      buildGrammar: ({ answer }) => answer && answerGrammar(answer, controlIds),
    };
  }

  #newReader(toolbox: Toolbox, after: "role" | "final"): OutputReader {
    const isTool = (name: string): boolean => findCallee(name, toolbox) !== undefined;
    return new HarmonyReader(new HarmonyParser(this.#encoding, after, isTool), this.stopIds);
  }
}

function followUpMessages(followUp: FollowUp): Message[] {
  const { reply, note, next } = followUp;
  if (reply !== undefined) return [{ ...reply, kind: "text", recipient: "assistant", text: followUpText(followUp) }];
  // No note is needed when the prompt opens the answer, or a grammar forces the call.
  return note === undefined || next !== "anything" ? [] : [{ kind: "developer", instructions: note }];
}

const listDeclared = ({ functions, hosted = [] }: Toolbox): (ClientTool | HostedTool)[] => [...functions, ...hosted];

function declareTrained(toolbox: Toolbox): Namespace[] {
  const trained = listDeclared(toolbox).filter(({ isTrained }) => isTrained);
  const offered = new Set(trained.map(toRecipient));
  return CODING_NAMESPACES.map((namespace) => ({
    ...namespace,
    tools: namespace.tools.filter(({ name }) => offered.has(`${namespace.name}.${name}`)),
  })).filter(({ tools }) => tools.length > 0);
}

function declareTools(toolbox: Toolbox): Pick<DeveloperContent, "functions" | "namespaces"> {
  const { namespaces } = toolbox;
  const untrained = listDeclared(toolbox).filter(({ isTrained }) => !isTrained);
  const allowance = newInlineBudget();
  const toolsIn = new Map<string, FunctionTool[]>([["functions", []]]);
  for (const { kind, name, namespace = "functions", description, parameters: given } of untrained) {
    const parameters = kind === "custom" ? { type: "string" } : given && simplifySchema(given, allowance);
    if (!toolsIn.has(namespace)) toolsIn.set(namespace, []);
    toolsIn.get(namespace)?.push({ name, description, parameters });
  }
  return {
    functions: toolsIn.get("functions"),
    namespaces: [...toolsIn].slice(1).map(([name, tools]) => ({ name, description: namespaces?.get(name), tools })),
  };
}

function toMessage(turn: Turn): Message {
  const { text } = turn;
  switch (turn.kind) {
    case "user":
      return { kind: "text", author: "user", text };
    case "developer":
      return { kind: "developer", instructions: text };
    case "assistant":
      return { kind: "text", author: "assistant", channel: turn.channel, text };
    default: {
      const { callee } = turn;
      const tool = toRecipient(callee);
      const takesCode = isPython(callee) || isCodingTool(tool);
      const channel = takesCode || isBrowser(callee) ? "analysis" : "commentary";
      if (turn.kind === "result") return { kind: "text", author: tool, recipient: "assistant", channel, text };
      const json = takesJson(callee) ? { name: "json", constrained: true } : undefined;
      const contentType = takesCode ? { name: "code", constrained: false } : json;
      // A call sent back as history hits the cache only if its header is written as the model wrote it.
      return { kind: "text", author: "assistant", recipient: tool, isChannelFirst: true, channel, contentType, text };
    }
  }
}
