import { type Callee, toRecipient } from "../../model/conversation.ts";
import type { ScoredText } from "../../model/logprobs.ts";
import type { EventWithFiles, OutputFile } from "../files/output-files.ts";
import { type FinishReason, toFinishReason } from "../run/choice-stream.ts";
import { renderCitation, type UrlCitation } from "../run/citation-text.ts";
import { newId } from "../run/ids.ts";
import { toWireLogprobs, type WireLogprob } from "../run/logprobs.ts";

export interface ToolCallDelta {
  index: number;
  id?: string;
  type?: "function" | "custom";
  function?: { name?: string; arguments: string };
  custom?: { name?: string; input: string };
}

export interface BuiltinCall {
  readonly name: string;
  readonly input: string;
  readonly output: string;
  readonly failed?: true;
  /** The page that the browser opened or searched. */
  readonly url?: string;
  /** The URLs of a search's results. */
  readonly urls?: readonly string[];
  readonly files?: readonly OutputFile[];
}

type Annotation = { type: "url_citation"; url_citation: UrlCitation };

export interface Delta {
  role?: "assistant";
  content?: string;
  reasoning?: string;
  tool_calls?: [ToolCallDelta];
  /** Every call so far, since clients replace an unknown field instead of appending to it. */
  builtin_calls?: BuiltinCall[];
  /** Sent once at the end, since some clients replace this field and others append to it. */
  annotations?: Annotation[];
}

export interface ChoiceDelta {
  readonly index: number;
  readonly delta: Delta;
  readonly logprobs: { content: WireLogprob[]; refusal: null } | null;
  readonly finish_reason: FinishReason | null;
}

type Field = "content" | "reasoning";

/** The state of the choice that is being streamed. */
interface Draft {
  readonly index: number;
  /** Where text deltas currently go. */
  target?: Field | Callee;
  /** A choice has one `content` and one `reasoning` string, so later messages are joined on with a blank line. */
  readonly separators: Record<Field, string>;
  readonly builtinCalls: BuiltinCall[];
  readonly annotations: Annotation[];
  content: string;
  builtinInput: string;
  isAnnounced: boolean;
}

const newDraft = (index: number): Draft => ({
  index,
  separators: { content: "", reasoning: "" },
  builtinCalls: [],
  annotations: [],
  content: "",
  builtinInput: "",
  isAnnounced: false,
});

/** Encodes run events as Chat Completions deltas. */
export class ChatEncoder {
  readonly #showsReasoning: boolean;
  #draft: Draft = newDraft(0);

  constructor(showsReasoning: boolean) {
    this.#showsReasoning = showsReasoning;
  }

  encode(event: EventWithFiles): ChoiceDelta[] {
    const draft = this.#draft;
    switch (event.type) {
      case "promptAdmitted":
        if (draft.isAnnounced) return [];
        draft.isAnnounced = true;
        return [this.#chunk({ role: "assistant", content: "" })];
      case "messageStart":
        draft.target = event.channel === "analysis" ? "reasoning" : "content";
        return [];
      case "messageEnd":
        if (typeof draft.target === "string") draft.separators[draft.target] = "\n\n";
        return [];
      case "callStart": {
        const { kind, name } = event.callee;
        draft.target = event.callee;
        draft.builtinInput = "";
        if (kind === "builtin") return [];
        const body = kind === "custom" ? { custom: { name, input: "" } } : { function: { name, arguments: "" } };
        // A call to the client ends the choice, so there is only ever one.
        return [this.#chunk({ tool_calls: [{ index: 0, id: newId("call"), type: kind, ...body }] })];
      }
      case "text":
        return this.#text(event);
      case "citation": {
        const { text: delta, citation } = renderCitation(event.source, draft.content + draft.separators.content);
        draft.annotations.push({ type: "url_citation", url_citation: citation });
        return this.#text({ type: "text", delta, logprobs: event.logprobs });
      }
      case "toolResult": {
        const { output, failed, visit, sources } = event.result;
        const [name, url] = [toRecipient(draft.target as Callee), visit && "url" in visit ? visit.url : undefined];
        draft.builtinCalls.push({
          name,
          input: draft.builtinInput,
          output,
          failed: failed || undefined,
          url,
          urls: visit?.type === "search" ? sources?.map((source) => source.url) : undefined,
          files: event.made,
        });
        return [this.#chunk({ builtin_calls: [...draft.builtinCalls] })];
      }
      case "choiceEnd": {
        // A choice that its key's limits refused has sent no role yet.
        const last = {
          ...this.#chunk(draft.isAnnounced ? {} : { role: "assistant" }),
          finish_reason: toFinishReason(event.end),
        };
        this.#draft = newDraft(draft.index + 1);
        const { index, annotations } = draft;
        return annotations.length === 0
          ? [last]
          : [{ index, delta: { annotations }, logprobs: null, finish_reason: null }, last];
      }
      default:
        return [];
    }
  }

  #text(text: ScoredText): ChoiceDelta[] {
    const { target, separators } = this.#draft;
    const { delta } = text;
    if (typeof target === "string") {
      const chunk = this.#chunk({ [target]: separators[target] + delta });
      if (target === "content") this.#draft.content += separators.content + delta;
      separators[target] = "";
      if (target === "reasoning") return this.#showsReasoning ? [chunk] : [];
      return [text.logprobs ? { ...chunk, logprobs: { content: toWireLogprobs(text), refusal: null } } : chunk];
    }
    if (target?.kind === "function")
      return [this.#chunk({ tool_calls: [{ index: 0, function: { arguments: delta } }] })];
    if (target?.kind === "custom") return [this.#chunk({ tool_calls: [{ index: 0, custom: { input: delta } }] })];
    this.#draft.builtinInput += delta;
    return [];
  }

  #chunk(delta: Delta): ChoiceDelta {
    return { index: this.#draft.index, delta, logprobs: null, finish_reason: null };
  }
}
