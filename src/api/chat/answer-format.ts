/** The schema for an answer, in OpenAI's spelling and those of vLLM, SGLang, llama.cpp, Together and Fireworks. */
import { z } from "zod";
import type { Conversation } from "../../model/conversation.ts";
import { parseJson } from "../../parse-json.ts";
import { decodeFormat, JSON_OBJECT, SCHEMA_FORMAT } from "../run/decode/common-fields.ts";
import { jsonObject, unsupported } from "../run/decode/fields.ts";

/** vLLM takes a schema as JSON text too. */
const schema = z.preprocess((given) => (typeof given === "string" ? parseJson(given) : given), jsonObject).nullish();
const grammar = unsupported("use a JSON schema, or force a custom tool that has a grammar", "");

export const FORMAT_SPELLINGS = z.object({
  response_format: z
    .discriminatedUnion("type", [
      z.object({ type: z.literal("text") }),
      z.object({ type: z.literal("json_object"), schema }),
      z
        .object({ type: z.literal("json_schema"), json_schema: SCHEMA_FORMAT.optional(), schema })
        .refine((it) => it.json_schema ?? it.schema, { path: ["json_schema"], error: "expected an object" }),
    ])
    .nullish(),
  structured_outputs: z
    .object({
      json: schema,
      json_object: z.boolean().nullish(),
      regex: grammar,
      choice: grammar,
      grammar,
      structural_tag: grammar,
    })
    .nullish(),
  guided_json: schema,
  json_schema: schema,
  guided_regex: grammar,
  guided_choice: grammar,
  guided_grammar: grammar,
  grammar,
  regex: grammar,
  ebnf: grammar,
});

export function decodeAnswerFormat(request: z.output<typeof FORMAT_SPELLINGS>): Conversation["responseFormat"] {
  const { response_format: format, structured_outputs: structured } = request;
  if (format?.type === "json_schema" && format.json_schema)
    return decodeFormat(format.json_schema, "response_format.json_schema.schema");
  const bareSchemas = {
    "response_format.schema": format?.type === "text" ? undefined : format?.schema,
    "structured_outputs.json": structured?.json,
    guided_json: request.guided_json,
    json_schema: request.json_schema,
  };
  for (const [param, given] of Object.entries(bareSchemas))
    if (given) return decodeFormat({ name: "response", schema: given }, param);
  const isAnyObject = format?.type === "json_object" || structured?.json_object;
  return isAnyObject ? decodeFormat(JSON_OBJECT, "response_format.json_schema.schema") : undefined;
}
