/**
 * The format shows only some keywords of a schema, and some only in certain places. This restates a schema in those.
 * Whatever is left is added to the nearest description, as JSON. The result is for the prompt, not for validation.
 */
import { isJsonObject, type Json, type JsonObject } from "./message.ts";
import { mergeParts } from "./schema-merge.ts";
import { type InlineBudget, inlineReferences, newInlineBudget } from "./schema-references.ts";
import { renderType } from "./schema-types.ts";

export { newInlineBudget };

type Keywords = Record<string, Json>;

/** A schema as the keywords that the format shows wherever it stands, and the rest. */
interface Split {
  readonly shown: Keywords;
  readonly rest: Keywords;
}

const PLAIN_TYPES: readonly Json[] = ["string", "number", "integer", "boolean", "object", "array"];
const NULL: JsonObject = { type: ["null"] };

const isText = (value: Json | undefined): value is string => typeof value === "string";
const isEmpty = (object: JsonObject): boolean => Object.keys(object).length === 0;

export function simplifySchema(root: JsonObject, budget: InlineBudget = newInlineBudget()): JsonObject {
  const split = splitSchema(inlineReferences(root, budget));
  if (isEmpty(split.rest)) return split.shown;
  // Only an object, or a case of a choice, has a place for a description here.
  return split.shown.type === "object" ? withDescription(split) : { oneOf: [toVariant(split)] };
}

/** Removes a keyword from `rest` and returns its value, if that passes the test. */
function take<T extends Json>(rest: Keywords, key: string, test: (value: Json) => value is T): T | undefined {
  const value = rest[key];
  if (value === undefined || !test(value)) return undefined;
  delete rest[key];
  return value;
}

const isAny = (_: Json): _ is Json => true;
const isList = (value: Json): value is readonly Json[] => Array.isArray(value) && value.length > 0;
const isTextList = (value: Json): value is readonly string[] => isList(value) && value.every(isText);

function splitSchema(schema: Json): Split {
  if (!isJsonObject(schema)) return { shown: schema === false ? { type: ["never"] } : {}, rest: {} };
  const rest = { ...mergeParts(schema) };
  // Nearly every object has one of these, and neither changes which fields the model should write.
  if (typeof rest.additionalProperties === "boolean") delete rest.additionalProperties;
  return { shown: showValues(rest) ?? showChoice(rest) ?? showTypes(rest), rest };
}

/** The format shows an `enum` only of plain strings, and the names in a list of types as they are written. */
function showValues(rest: Keywords): Keywords | undefined {
  const values = "const" in rest ? [take(rest, "const", isAny) ?? null] : take(rest, "enum", isList);
  if (values === undefined) return undefined;
  delete rest.type;
  const literals = values.map((value) => JSON.stringify(value));
  const arePlain = values.every((value, at) => isText(value) && literals[at] === `"${value}"`);
  return arePlain ? { type: "string", enum: values } : { type: literals };
}

/** The format shows a choice instead of properties or items, so beside those it is left to the description. */
function showChoice(rest: Keywords): Keywords | undefined {
  if ("properties" in rest || "items" in rest) return undefined;
  const variants = take(rest, "oneOf", isList) ?? take(rest, "anyOf", isList);
  if (variants === undefined) return undefined;
  const type = take(rest, "type", isText);
  const addType = (variant: Json): Json => (type === undefined ? variant : { allOf: [variant, { type }] });
  return { oneOf: variants.map((variant) => toVariant(splitSchema(addType(variant)))) };
}

function showTypes(rest: Keywords): Keywords {
  const detailed = [
    ...(isJsonObject(rest.properties) ? ["object"] : []),
    ...(isJsonObject(rest.items) ? ["array"] : []),
  ];
  const single = take(rest, "type", isText);
  const names = single === undefined ? (take(rest, "type", isTextList) ?? detailed) : [single];
  if (names.length === 0) return {};
  if (single === undefined && !names.some((name) => detailed.includes(name))) return { type: names };
  const others = names.filter((name) => name !== "null");
  if (others.length === 0) return NULL;
  if (others.length < names.length) rest.nullable = true;
  const variants = others.map((name) => showType(name, rest));
  return variants.length === 1 ? (variants[0] as Keywords) : { oneOf: variants };
}

function showType(name: string, rest: Keywords): Keywords {
  if (name === "object") return showObject(rest);
  const items = name === "array" ? take(rest, "items", isJsonObject) : undefined;
  if (items === undefined) return { type: PLAIN_TYPES.includes(name) ? name : [name] };
  const split = splitSchema(items);
  if (split.shown.type === "object") return { type: "array", items: withDescription(split) };
  if (!isEmpty(split.rest)) rest.items = split.rest;
  return { type: "array", items: split.shown };
}

function showObject(rest: Keywords): Keywords {
  const declared = take(rest, "properties", isJsonObject) ?? {};
  const required = take(rest, "required", Array.isArray) ?? [];
  const undeclared = required.filter((name) => !isText(name) || !Object.hasOwn(declared, name));
  if (undeclared.length > 0) rest.required = undeclared;
  const properties = Object.entries(declared).map(([name, schema]) => [name, toProperty(splitSchema(schema))]);
  return { type: "object", properties: Object.fromEntries(properties), required };
}

/** Comes last, since it takes all that is left. */
function withDescription({ shown, rest }: Split): Keywords {
  if (isEmpty(rest)) return shown;
  const parts = [take(rest, "description", isText), isEmpty(rest) ? undefined : JSON.stringify(rest)];
  return { ...shown, description: parts.filter(isText).join(" ") };
}

const isTrue = (value: Json): value is true => value === true;

function withNull({ shown, rest }: Split): Keywords {
  if (rest.nullable === false) delete rest.nullable;
  if (take(rest, "nullable", isTrue) === undefined) return shown;
  if (Array.isArray(shown.oneOf)) return { oneOf: [...shown.oneOf, NULL] };
  if (Array.isArray(shown.type)) return { type: [...new Set([...shown.type, "null"])] };
  // The format leaves out `| null` after any text that has "null" in it, such as an object with a nullable field.
  const text = renderType(shown, "") + (shown.type === "object" ? JSON.stringify(rest) : "");
  return text.includes("null") ? { oneOf: [shown, NULL] } : { ...shown, nullable: true };
}

/** Moves a keyword that the format shows in this place from `rest` to `own`. */
function move(rest: Keywords, own: Keywords, key: string, test: (value: Json) => value is Json): void {
  const value = take(rest, key, test);
  if (value !== undefined) own[key] = value;
}

function toVariant({ shown, rest }: Split, own: Keywords = {}): Keywords {
  move(rest, own, "default", isAny);
  return withDescription({ shown: Object.assign(own, withNull({ shown, rest })), rest });
}

function toProperty(split: Split): Keywords {
  const own: Keywords = {};
  move(split.rest, own, "title", isText);
  move(split.rest, own, "examples", isTextList);
  const property = toVariant(split, own);
  // The format leaves out the description of a choice's first case if the property has one. An object repeats its own.
  const [first] = Array.isArray(property.oneOf) ? (property.oneOf as JsonObject[]) : [];
  const { description } = property;
  if (!isText(description) || !isText(first?.description) || first.description === description) return property;
  return first.type === "object"
    ? property
    : { ...property, description: `${description} First case: ${first.description}` };
}
