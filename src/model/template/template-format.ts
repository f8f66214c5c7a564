import { randomUUID } from "node:crypto";
import { Template } from "@huggingface/jinja";
import { isJsonObject, type Json } from "../../../harmony/message.ts";
import type { Piece } from "../../../harmony/tokens.ts";
import { messageOf, RuntimeError } from "../../errors.ts";
import { unsupportedModel } from "../../weights/errors.ts";
import {
  ANSWER_NOW,
  type Conversation,
  calleesOf,
  type FollowUp,
  flatNameOf,
  NO_CONVERSATION,
  recipientOf,
  type Turn,
} from "../conversation.ts";
import type { Opening, OutputReader, PromptFormat } from "../format.ts";
import { templateGrammar } from "../grammar/template-grammar.ts";
import { type Tokenizer, textOf } from "../tokenizer/tokenizer.ts";
import { templateInput } from "./messages.ts";
import { readCall } from "./read-call.ts";
import { TemplateReader } from "./template-reader.ts";

export interface TemplateSource {
  readonly chatTemplate: string;
  readonly templateTokens: Readonly<Record<string, string>>;
  readonly endIds: readonly number[];
}

const PROBE: Conversation = { ...NO_CONVERSATION, turns: [{ kind: "user", text: "?" }] };

/** A model's own Jinja chat template, with `<think>` and `<tool_call>` mapped onto Harmony's channels. */
export class TemplateFormat implements PromptFormat {
  readonly stopIds: readonly number[];
  readonly knowsTools: boolean;
  readonly #template: Template;
  readonly #source: TemplateSource;
  readonly #tokenizer: Tokenizer;
  readonly #markers: RegExp;
  /** Text that no user can have typed. It breaks up the markers in users' text while the template runs. */
  readonly #wedge: string = randomUUID();

  constructor(source: TemplateSource, tokenizer: Tokenizer) {
    this.#source = source;
    this.#tokenizer = tokenizer;
    const endOfTurn = tokenizer.markers.get(source.templateTokens.eos_token ?? "");
    this.stopIds = [...new Set([endOfTurn, ...source.endIds])].filter((id) => id !== undefined);
    if (this.stopIds.length === 0) throw unsupportedModel("its configuration names no end-of-turn token");
    const spellings = [...tokenizer.markers.keys()].sort((a, b) => b.length - a.length);
    this.#markers = new RegExp(`(${spellings.map((it) => it.replace(/\W/g, "\\$&")).join("|") || "$^"})`, "g");
    try {
      this.#template = new Template(source.chatTemplate);
      const withTool = this.#render({ ...PROBE, functions: [{ kind: "function", name: this.#wedge }] }, true);
      this.knowsTools = withTool.includes(this.#wedge) && withTool.includes("<tool_call>") && this.#writesJsonCalls();
    } catch (error) {
      throw unsupportedModel(
        `its chat template does not render (${messageOf(error)})`,
        "Mend or replace the template.",
      );
    }
  }

  begin(conversation: Conversation): Opening {
    const { answerStart } = conversation;
    const text = this.#render(conversation, this.knowsTools);
    if (answerStart === undefined) return this.#open(conversation, this.#piecesOf(text));
    const pieces = this.#piecesOf(text.replace(/<think>\s*$/, "") + this.#defuseText(answerStart));
    const newReader = (): OutputReader => new TemplateReader(this.#tokenizer, this.stopIds, conversation, "answer");
    return { pieces, newReader, grammarOf: () => undefined };
  }

  phrasesOf(conversation: Conversation): Piece[][] {
    const names = calleesOf(conversation).map((callee) => this.#defuseText(JSON.stringify(flatNameOf(callee))));
    return names.map((name) => this.#piecesOf(`<tool_call>\n{"name": ${name}, "arguments": {"`));
  }

  readerAfter(ids: readonly number[]): OutputReader {
    const tail = textOf(this.#tokenizer, ids.slice(-8));
    return new TemplateReader(this.#tokenizer, this.stopIds, PROBE, /<think>\s*$/.test(tail) ? "thought" : "turn");
  }

  /** A template renders only whole conversations, so what follows a turn is cut from the rendering of a short one. */
  resume(conversation: Conversation, followUp: FollowUp, lastId: number): Opening {
    const callee = { kind: "function", name: followUp.kind === "reply" ? followUp.author : "" } as const;
    const said = randomUUID();
    const turns: Turn[] =
      followUp.kind === "reply"
        ? [
            { kind: "call", callee, text: JSON.stringify({ said }) },
            { kind: "result", callee, text: followUp.text },
          ]
        : [
            { kind: "assistant", channel: "final", text: said },
            { kind: "user", text: ANSWER_NOW },
          ];
    const text = this.#render(
      { ...PROBE, effort: conversation.effort, turns: [...PROBE.turns, ...turns] },
      this.knowsTools,
    );
    const after = this.#piecesOf(text.slice(text.indexOf(said)));
    const endOfTurn = after.findIndex((piece) => typeof piece === "number" && this.stopIds.includes(piece));
    if (endOfTurn < 0) throw unsupportedModel("its chat template does not end a turn with a stop token");
    return this.#open(conversation, after.slice(this.stopIds.includes(lastId) ? endOfTurn + 1 : endOfTurn));
  }

  /** Some templates put XML between the tags, and some leave calls out. The model would write what cannot be read. */
  #writesJsonCalls(): boolean {
    const callee = { kind: "function", name: "probe" } as const;
    const turns: Turn[] = [
      ...PROBE.turns,
      { kind: "call", callee, text: '{"a":"b"}' },
      { kind: "result", callee, text: "." },
    ];
    try {
      const text = this.#render({ ...PROBE, functions: [callee], turns }, true);
      const body = /.*<tool_call>(.*?)<\/tool_call>/s.exec(text)?.[1] ?? "";
      return readCall(body.trim(), PROBE).recipient === recipientOf(callee);
    } catch {
      return false;
    }
  }

  #open(conversation: Conversation, pieces: readonly Piece[]): Opening {
    const last = pieces.findLast((piece) => typeof piece === "number" || piece.trim() !== "");
    const isThinking =
      typeof last === "string" ? /<think>\s*$/.test(last) : last === this.#tokenizer.markers.get("<think>");
    const { stopIds } = this;
    const { markers } = this.#tokenizer;
    const knowsThinking = markers.has("<think>") || this.#source.chatTemplate.includes("think>");
    const thinking = isThinking ? "open" : knowsThinking ? "known" : "unknown";
    return {
      pieces,
      newReader: () => new TemplateReader(this.#tokenizer, stopIds, conversation, isThinking ? "thought" : "turn"),
      grammarOf: (plan) => templateGrammar(plan, { markers, stopIds }, thinking),
    };
  }

  #render(conversation: Conversation, knowsTools: boolean): string {
    const { messages, tools } = templateInput(conversation, knowsTools);
    try {
      return this.#template.render({
        ...this.#source.templateTokens,
        messages: this.#defuse(messages),
        // As in transformers, these are none when absent. Undefined would pass a template's `is not none`.
        tools: tools ? this.#defuse(tools) : null,
        documents: null,
        add_generation_prompt: true,
        enable_thinking: conversation.effort !== "low",
      });
    } catch (error) {
      const problem = `The model's chat template refused this conversation: ${messageOf(error)}`;
      throw new RuntimeError({ code: "invalid_value", problem, param: "input" });
    }
  }

  #defuse(value: Json): Json {
    if (typeof value === "string") return this.#defuseText(value);
    if (Array.isArray(value)) return value.map((item) => this.#defuse(item));
    if (!isJsonObject(value)) return value;
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [this.#defuseText(key), this.#defuse(item)]));
  }

  #defuseText(text: string): string {
    return text.replace(this.#markers, (marker) => marker.charAt(0) + this.#wedge + marker.slice(1));
  }

  /** Splitting on a group leaves the markers at the odd positions. */
  #piecesOf(text: string): Piece[] {
    return text
      .split(this.#markers)
      .map((part, at) =>
        at % 2 === 1 ? (this.#tokenizer.markers.get(part) ?? part) : part.replaceAll(this.#wedge, ""),
      );
  }
}
