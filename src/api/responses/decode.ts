import type { FunctionTool, ReasoningEffort, ResponseFormat } from "../../../harmony/message.ts";
import type { AgentParts, RunRequest } from "../../agent/harmony-context.ts";
import { RuntimeError } from "../../errors.ts";
import type { Callee, Turn } from "../../model/conversation.ts";
import { firstFault } from "../../validate.ts";
import { type InputItem, REQUEST, type ValidRequest } from "./request.ts";

const PYTHON: Callee = { kind: "builtin", name: "python" };
const EFFORTS: Readonly<Record<string, ReasoningEffort>> = {
  none: "low",
  minimal: "low",
  low: "low",
  high: "high",
  xhigh: "high",
  max: "high",
};

const invalid = (param: string, message: string): RuntimeError =>
  new RuntimeError({
    code: "invalid_value",
    param: param || undefined,
    problem: `Invalid ${param || "body"}: ${message}.`,
  });

export function validateRequest(body: unknown): ValidRequest {
  const result = REQUEST.safeParse(body);
  if (result.success) return result.data;
  const { path, message } = firstFault(result.error.issues);
  throw invalid(path, message);
}

export function decodeRequest(request: ValidRequest, { model, tools }: AgentParts, date: string): RunRequest {
  if (request.model && request.model !== model.name) {
    const problem = `The model ${JSON.stringify(request.model)} is not served here.`;
    throw new RuntimeError({ code: "model_not_found", param: "model", problem, remedy: `Use "${model.name}".` });
  }

  const functions = new Map<string, FunctionTool>();
  const offered = request.tool_choice === "none" ? [] : (request.tools ?? []);
  for (const [index, tool] of offered.entries()) {
    if (tool.type === "code_interpreter") {
      if (!tools.has("python"))
        throw invalid(`tools[${index}]`, "code_interpreter needs a server started with --tools python");
    } else if (functions.has(tool.name)) {
      throw invalid(`tools[${index}].name`, `"${tool.name}" is declared twice`);
    } else {
      functions.set(tool.name, {
        name: tool.name,
        description: tool.description ?? "",
        parameters: tool.parameters ?? undefined,
      });
    }
  }

  // Leading system messages join the instructions. Later ones stay in place, where they do not disturb the cache.
  const turns = turnsOf(typeof request.input === "string" ? [{ role: "user", content: request.input }] : request.input);
  const firstOther = turns.findIndex((turn) => turn.kind !== "developer");
  const leading = turns.splice(0, firstOther < 0 ? turns.length : firstOther);
  const instructions = [request.instructions, ...leading.map((turn) => turn.text)].filter(Boolean).join("\n\n");

  return {
    conversation: {
      instructions: instructions || undefined,
      turns,
      date,
      effort: EFFORTS[request.reasoning?.effort ?? ""] ?? "medium",
      builtins: offered.some((tool) => tool.type === "code_interpreter") ? ["python"] : [],
      functions: [...functions.values()],
      responseFormat: responseFormatOf(request),
    },
    sampling: {
      temperature: request.temperature ?? model.sampling.temperature,
      topP: request.top_p ?? model.sampling.topP,
      topK: request.top_k ?? model.sampling.topK,
      seed: request.seed ?? undefined,
    },
    maxOutputTokens: request.max_output_tokens ?? undefined,
    maxToolCalls: request.max_tool_calls ?? undefined,
  };
}

function responseFormatOf({ text }: ValidRequest): ResponseFormat | undefined {
  const format = text?.format;
  if (format?.type === "json_schema")
    return { name: format.name, description: format.description ?? "", schema: format.schema };
  return format?.type === "json_object" ? { name: "json_object", schema: { type: "object" } } : undefined;
}

function turnsOf(items: readonly InputItem[]): Turn[] {
  const callees = new Map<string, Callee>();
  return items.flatMap((item, index): Turn[] => {
    switch (item.type) {
      case "reasoning":
        return (item.content ?? []).map(({ text }) => ({ kind: "assistant", channel: "analysis", text }));
      case "function_call": {
        const callee: Callee = { kind: "function", name: item.name };
        callees.set(item.call_id, callee);
        return [{ kind: "call", callee, text: item.arguments }];
      }
      case "function_call_output": {
        const callee = callees.get(item.call_id);
        if (callee === undefined)
          throw invalid(`input[${index}].call_id`, `no earlier function_call has the id "${item.call_id}"`);
        return [{ kind: "result", callee, text: item.output }];
      }
      case "code_interpreter_call":
        return [
          { kind: "call", callee: PYTHON, text: item.code ?? "" },
          { kind: "result", callee: PYTHON, text: (item.outputs ?? []).map(({ logs }) => logs).join("\n") },
        ];
      default: {
        if (item.role !== "assistant")
          return [{ kind: item.role === "user" ? "user" : "developer", text: item.content }];
        // Some clients drop `phase`. Taking a preamble for an answer would discard the reasoning before it.
        const isPreamble = item.phase ? item.phase === "commentary" : items[index + 1]?.type?.endsWith("_call");
        return [{ kind: "assistant", channel: isPreamble ? "commentary" : "final", text: item.content }];
      }
    }
  });
}
