import { randomUUID } from "node:crypto";
import { Template } from "@huggingface/jinja";
import { isJsonObject, type Json } from "../../../../harmony/message.ts";
import type { Piece } from "../../../../harmony/tokens.ts";
import { errorMessage, RuntimeError } from "../../../errors.ts";
import type { RoundPlan } from "../../../grammar/plan.ts";
import { templateGrammar } from "../../../grammar/template-grammar.ts";
import { unsupportedModel } from "../../../weights/errors.ts";
import type { ModelVocabulary } from "../../../weights/vocabulary.ts";
import {
  ANSWER_NOW,
  type Conversation,
  type FollowUp,
  flatName,
  followUpText,
  listCallees,
  NO_CONVERSATION,
  type Turn,
} from "../../conversation.ts";
import { decodeIds, type Tokenizer } from "../../tokenizer/tokenizer.ts";
import type { OutputEnd, OutputReader, PromptFormat, PromptSegment } from "../format.ts";
import { type CallDialect, chooseDialect } from "./dialects.ts";
import { templateInput } from "./messages.ts";
import { TemplateReader } from "./template-reader.ts";

type TemplateSource = ModelVocabulary & { readonly chatTemplate: string };

const PROBE: Conversation = { ...NO_CONVERSATION, turns: [{ kind: "user", text: "?" }] };

/** These formats have no answer header to prefill. Forbidding a leading "<" rules out a call or more reasoning. */
const PLAIN_ANSWER: RoundPlan = {
  answer: { kind: "regex", source: String.raw`[^<\s][\s\S]*`, param: "tools" },
  calls: [],
  isImmediate: true,
};

/** A model's own Jinja chat template, with `<think>` and `<tool_call>` mapped onto Harmony's channels. */
export class TemplateFormat implements PromptFormat {
  readonly stopIds: readonly number[];
  readonly knowsTools: boolean;
  readonly #knowsThinking: boolean;
  readonly #dialect: CallDialect;
  readonly #template: Template;
  readonly #source: TemplateSource;
  readonly #tokenizer: Tokenizer;
  readonly #markers: RegExp;
  /** A string that no user can have typed. It is inserted into markers in users' text while the template runs. */
  readonly #escapeMark: string = randomUUID();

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
      this.#dialect = chooseDialect(source.chatTemplate, source.stated, (...given) => this.#render(...given));
    } catch (error) {
      throw unsupportedModel(
        `its chat template does not render (${errorMessage(error)})`,
        "Mend or replace the template.",
      );
    }
    this.knowsTools = this.#dialect.isTrained;
    this.#knowsThinking = tokenizer.markers.has("<think>") || source.chatTemplate.includes("think>");
  }

  declaredName(recipient: string): string {
    return recipient.replace(/^functions\./, "");
  }

  begin(conversation: Conversation): PromptSegment {
    const { answerStart } = conversation;
    const text = this.#render(conversation, this.#dialect);
    if (answerStart === undefined) return this.#open(conversation, this.#toPieces(text));
    const pieces = this.#toPieces(text.replace(/<think>\s*$/, "") + this.#escapeText(answerStart));
    const newReader = (): OutputReader => new TemplateReader(this.#tokenizer, this.stopIds, conversation, "answer");
    return { pieces, newReader, buildGrammar: () => undefined };
  }

  listPhrases(conversation: Conversation): Piece[][] {
    const names = listCallees(conversation).map((callee) => this.#escapeText(JSON.stringify(flatName(callee))));
    const open = this.#dialect.brackets[0] || "\n";
    return names.map((name) => this.#toPieces(`<tool_call>${open}{"name": ${name}, "arguments": {"`));
  }

  readerAfter(ids: readonly number[]): OutputReader {
    const tail = decodeIds(this.#tokenizer, ids.slice(-8));
    return new TemplateReader(this.#tokenizer, this.stopIds, PROBE, /<think>\s*$/.test(tail) ? "thought" : "turn");
  }

  resume(conversation: Conversation, followUp: FollowUp, { lastId, interruptedIn }: OutputEnd): PromptSegment {
    const isFree = followUp.next === "anything";
    const thoughtEnd = this.#toPieces("\n</think>\n\n");
    const closing = interruptedIn === "analysis" ? thoughtEnd : [];
    // After reasoning comes the answer or a call, so the model's turn continues.
    const nextTurn = closing.length > 0 && !isFree ? [] : this.#nextTurn(conversation, followUp, lastId);
    const skipsThought = !isFree && this.#endsInThought(nextTurn);
    const opening = this.#open(conversation, [...closing, ...nextTurn, ...(skipsThought ? thoughtEnd : [])]);
    const mayStray = listCallees(conversation).length > 0 || this.#knowsThinking;
    return followUp.next === "answer" && mayStray ? { ...opening, ownPlan: PLAIN_ANSWER } : opening;
  }

  /** Templates render only whole conversations, so the text between two turns is cut out of a short dummy one. */
  #nextTurn({ effort }: Conversation, followUp: FollowUp, lastId: number): Piece[] {
    const { reply, note = ANSWER_NOW } = followUp;
    const callee = { kind: "function", name: this.declaredName(reply?.author ?? "") } as const;
    const said = randomUUID();
    const turns: Turn[] =
      reply === undefined
        ? [
            { kind: "assistant", channel: "final", text: said },
            { kind: "user", text: note },
          ]
        : [
            { kind: "call", callee, text: JSON.stringify({ said }) },
            { kind: "result", callee, text: followUpText(followUp) },
          ];
    const text = this.#render({ ...PROBE, effort, turns: [...PROBE.turns, ...turns] }, this.#dialect);
    const after = this.#toPieces(text.slice(text.indexOf(said)));
    const endOfTurn = after.findIndex((piece) => typeof piece === "number" && this.stopIds.includes(piece));
    if (endOfTurn < 0) throw unsupportedModel("its chat template does not end a turn with a stop token");
    return after.slice(this.stopIds.includes(lastId) ? endOfTurn + 1 : endOfTurn);
  }

  #endsInThought(pieces: readonly Piece[]): boolean {
    const last = pieces.findLast((piece) => typeof piece === "number" || piece.trim() !== "");
    if (last === undefined) return false;
    return typeof last === "string" ? /<think>\s*$/.test(last) : last === this.#tokenizer.markers.get("<think>");
  }

  #open(conversation: Conversation, pieces: readonly Piece[]): PromptSegment {
    const isThinking = this.#endsInThought(pieces);
    const { stopIds } = this;
    const vocabulary = { markers: this.#tokenizer.markers, stopIds, brackets: this.#dialect.brackets };
    const thinking = isThinking ? "open" : this.#knowsThinking ? "known" : "unknown";
    return {
      pieces,
      newReader: () => new TemplateReader(this.#tokenizer, stopIds, conversation, isThinking ? "thought" : "turn"),
      buildGrammar: (plan) => templateGrammar(plan, vocabulary, thinking),
    };
  }

  #render(conversation: Conversation, dialect: CallDialect): string {
    const { messages, tools } = templateInput(conversation, dialect);
    try {
      return this.#template.render({
        ...this.#source.templateTokens,
        messages: this.#escape(messages),
        // As in transformers, these are none when absent. Undefined would pass a template's `is not none`.
        tools: tools ? this.#escape(tools) : null,
        documents: null,
        add_generation_prompt: true,
        enable_thinking: conversation.effort !== "low",
      });
    } catch (error) {
      const problem = `The model's chat template refused this conversation: ${errorMessage(error)}`;
      throw new RuntimeError({ code: "invalid_value", problem, param: "input" });
    }
  }

  #escape(value: Json): Json {
    if (typeof value === "string") return this.#escapeText(value);
    if (Array.isArray(value)) return value.map((item) => this.#escape(item));
    if (!isJsonObject(value)) return value;
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [this.#escapeText(key), this.#escape(item)]));
  }

  #escapeText(text: string): string {
    return text.replace(this.#markers, (marker) => marker.charAt(0) + this.#escapeMark + marker.slice(1));
  }

  /** Splitting on a group leaves the markers at the odd positions. */
  #toPieces(text: string): Piece[] {
    return text
      .split(this.#markers)
      .map((part, at) =>
        at % 2 === 1 ? (this.#tokenizer.markers.get(part) ?? part) : part.replaceAll(this.#escapeMark, ""),
      );
  }
}
