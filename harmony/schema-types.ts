/** JSON Schema as the TypeScript-like types that gpt-oss reads. The layout's oddities are part of the format. */
import { isJsonObject, type Json, type JsonObject } from "./message.ts";

const asSchema = (value: Json | undefined): JsonObject => (isJsonObject(value) ? value : {});
const asList = (value: Json | undefined): readonly Json[] => (Array.isArray(value) ? value : []);
const asText = (value: Json | undefined): string | undefined => (typeof value === "string" ? value : undefined);
const textsIn = (value: Json | undefined): string[] => asList(value).filter((item) => typeof item === "string");

export function renderType(schema: JsonObject, indent: string): string {
  if (Array.isArray(schema.oneOf)) {
    const lines = asList(schema.oneOf)
      .map(asSchema)
      .map((variant) => `\n${variantLine(variant, indent, asText(variant.description), JSON.stringify)}`);
    return lines.join("");
  }
  const names = textsIn(schema.type);
  if (names.length > 0) return names.map((name) => (name === "integer" ? "number" : name)).join(" | ");
  switch (schema.type) {
    case "object":
      return objectType(schema, indent);
    case "string":
      return (
        textsIn(schema.enum)
          .map((member) => `"${member}"`)
          .join(" | ") || "string"
      );
    case "number":
    case "integer":
      return "number";
    case "boolean":
      return "boolean";
    case "array":
      return schema.items === undefined ? "Array<any>" : `${renderType(asSchema(schema.items), indent)}[]`;
    default:
      return "any";
  }
}

function objectType(schema: JsonObject, indent: string): string {
  const description = asText(schema.description);
  const required = new Set(textsIn(schema.required));
  const lines = Object.entries(asSchema(schema.properties)).flatMap(([key, property]) =>
    propertyLines(required.has(key) ? `${key}:` : `${key}?:`, asSchema(property), indent),
  );
  const heading = description === undefined ? "" : `${indent}// ${description}\n`;
  return `${heading}{\n${lines.map((line) => `${line}\n`).join("")}${indent}}`;
}

function propertyLines(label: string, property: JsonObject, indent: string): string[] {
  const comment = (text: string | undefined): string[] => (text === undefined ? [] : [`${indent}// ${text}`]);
  const title = asText(property.title);
  const description = asText(property.description);
  const fallback = defaultNote(property, String);
  const titleLines = title === undefined ? [] : [...comment(title), `${indent}//`];
  const exampleLines =
    asList(property.examples).length === 0
      ? []
      : ["Examples:", ...textsIn(property.examples).map((example) => `- "${example}"`)].flatMap(comment);

  if (!Array.isArray(property.oneOf)) {
    const declaration = `${indent}${label} ${renderNullable(property, `${indent}    `)},`;
    return [...titleLines, ...comment(description), ...exampleLines, withNotes(declaration, [fallback])];
  }

  const variants = asList(property.oneOf).map(asSchema);
  const heading = description === asText(variants[0]?.description) ? undefined : description;
  const variantLines = variants.map((variant, index) => {
    const own = asText(variant.description);
    const isCovered = own === description || (index === 0 && heading !== undefined);
    return variantLine(variant, indent, isCovered ? undefined : own, String);
  });
  return [
    ...titleLines,
    ...exampleLines,
    ...comment(heading),
    ...comment(fallback),
    `${indent}${label}`,
    ...variantLines,
    `${indent},`,
  ];
}

type ShowEnumMember = (member: string) => string;

function variantLine(variant: JsonObject, indent: string, note: string | undefined, show: ShowEnumMember): string {
  return withNotes(`${indent} | ${renderNullable(variant, `${indent}   `)}`, [note, defaultNote(variant, show)]);
}

function renderNullable(schema: JsonObject, indent: string): string {
  const type = renderType(schema, indent);
  return schema.nullable === true && !type.includes("null") ? `${type} | null` : type;
}

function defaultNote(schema: JsonObject, show: ShowEnumMember): string | undefined {
  const value = schema.default;
  if (value === undefined) return undefined;
  if (typeof value !== "string") return `default: ${JSON.stringify(value)}`;
  return `default: ${asList(schema.enum).length > 0 ? show(value) : `"${value}"`}`;
}

function withNotes(line: string, notes: readonly (string | undefined)[]): string {
  const present = notes.filter((note) => note !== undefined);
  return present.length === 0 ? line : `${line} // ${present.join(" ")}`;
}
