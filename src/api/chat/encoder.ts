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
  readonly state_lost?: true;
  /** The page that the browser opened or searched. */
  readonly url?: string;
  /** The URLs of a search's results. */
  readonly urls?: string[];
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

/** Encodes the run events of one choice as Chat Completions deltas. */
export function chatEncoder(index: number, showsReasoning: boolean): (event: EventWithFiles) => ChoiceDelta[] {
  /** A choice has one `content` and one `reasoning` string, so later messages are joined on with a blank line. */
  const separators: Record<Field, string> = { content: "", reasoning: "" };
  const builtinCalls: BuiltinCall[] = [];
  const annotations: Annotation[] = [];
  /** Where text deltas currently go. */
  let target: Field | Callee | undefined;
  let content = "";
  let builtinInput = "";
  /** The place of the latest call to the client in `tool_calls`. */
  let callIndex = -1;
  let isAnnounced = false;

  const chunk = (delta: Delta): ChoiceDelta => ({ index, delta, logprobs: null, finish_reason: null });

  function encodeText(text: ScoredText): ChoiceDelta[] {
    const { delta } = text;
    if (typeof target === "string") {
      const said = chunk({ [target]: separators[target] + delta });
      if (target === "content") content += separators.content + delta;
      separators[target] = "";
      if (target === "reasoning") return showsReasoning ? [said] : [];
      return [text.logprobs ? { ...said, logprobs: { content: toWireLogprobs(text), refusal: null } } : said];
    }
    if (target?.kind === "function")
      return [chunk({ tool_calls: [{ index: callIndex, function: { arguments: delta } }] })];
    if (target?.kind === "custom") return [chunk({ tool_calls: [{ index: callIndex, custom: { input: delta } }] })];
    builtinInput += delta;
    return [];
  }

  return (event) => {
    switch (event.type) {
      case "promptAdmitted":
        if (isAnnounced) return [];
        isAnnounced = true;
        return [chunk({ role: "assistant", content: "" })];
      case "messageStart":
        target = event.channel === "analysis" ? "reasoning" : "content";
        return [];
      case "messageEnd":
        if (typeof target === "string") separators[target] = "\n\n";
        return [];
      case "callStart": {
        const { kind, name } = event.callee;
        target = event.callee;
        builtinInput = "";
        if (kind === "builtin") return [];
        const body = kind === "custom" ? { custom: { name, input: "" } } : { function: { name, arguments: "" } };
        callIndex += 1;
        return [chunk({ tool_calls: [{ index: callIndex, id: newId("call"), type: kind, ...body }] })];
      }
      case "text":
        return encodeText(event);
      case "citation": {
        const { text: delta, citation } = renderCitation(event.source, content + separators.content);
        annotations.push({ type: "url_citation", url_citation: citation });
        return encodeText({ type: "text", delta, logprobs: event.logprobs });
      }
      case "toolResult": {
        const { output, failed, stateLost, visit, sources } = event.result;
        const [name, url] = [toRecipient(target as Callee), visit && "url" in visit ? visit.url : undefined];
        builtinCalls.push({
          name,
          input: builtinInput,
          output,
          failed: failed || undefined,
          state_lost: stateLost || undefined,
          url,
          urls: visit?.type === "search" ? sources?.map((source) => source.url) : undefined,
          files: event.made,
        });
        return [chunk({ builtin_calls: [...builtinCalls] })];
      }
      case "choiceEnd": {
        // A choice that its key's limits refused has sent no role yet.
        const last = { ...chunk(isAnnounced ? {} : { role: "assistant" }), finish_reason: toFinishReason(event.end) };
        return annotations.length === 0 ? [last] : [chunk({ annotations }), last];
      }
      default:
        return [];
    }
  };
}
