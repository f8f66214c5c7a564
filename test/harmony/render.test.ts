import { expect, test } from "vitest";
import { dropFinishedAnalysis, renderDeveloperBody } from "../../harmony/render.ts";
import { simplifySchema } from "../../harmony/schema-simplify.ts";
import { renderType } from "../../harmony/schema-types.ts";

const shown = (schema) => renderType(simplifySchema(schema), "");

test("a response format comes last in the developer message", () => {
  const responseFormat = { name: "tide", description: "A height.", schema: { type: "number" } };
  expect(renderDeveloperBody({ instructions: "Be brief.", responseFormat })).toBe(
    '# Instructions\n\nBe brief.\n\n# Response Formats\n\n## tide\n\n// A height.\n{"type":"number"}',
  );
});

test("every finished turn loses its analysis, and the open turn keeps its own", () => {
  const said = (channel, text) => ({ kind: "text", author: "assistant", channel, text });
  const messages = [
    said("analysis", "a"),
    said("commentary", "b"),
    said("final", "c"),
    said("analysis", "d"),
    said("final", "e"),
    said("analysis", "f"),
  ];
  expect(dropFinishedAnalysis(messages).map((message) => message.text)).toEqual(["b", "c", "e", "f"]);
});

test("references, anyOf, allOf and const are shown as types and not as any", () => {
  const schema = {
    type: "object",
    $defs: { Unit: { enum: ["m", "ft"] } },
    properties: {
      unit: { allOf: [{ $ref: "#/$defs/Unit" }] },
      port: { anyOf: [{ type: "string" }, { type: "null" }] },
      kind: { const: "tide" },
      at: { anyOf: [{ type: "string" }, { type: "number" }] },
    },
  };
  expect(shown(schema)).toBe(
    '{\nunit?: "m" | "ft",\nport?: string | null,\nkind?: "tide",\nat?:\n | string\n | number\n,\n}',
  );
});

test("a recursive reference names the schema that it lies in", () => {
  const node = { type: "object", properties: { next: { $ref: "#/$defs/Node" } } };
  expect(shown({ $ref: "#/$defs/Node", $defs: { Node: node } })).toBe(
    '// {"$id":"#/$defs/Node"}\n{\n// {"$ref":"#/$defs/Node"}\nnext?: any,\n}',
  );
});

test("many references to one large definition stay bounded", () => {
  const properties = Object.fromEntries(Array.from({ length: 6000 }, (_, at) => [`p${at}`, { $ref: "#/$defs/Big" }]));
  const $defs = { Big: { type: "string", description: "x".repeat(100_000) } };
  expect(shown({ type: "object", properties, $defs }).length).toBeLessThan(1e6);
});

test("references that multiply stay bounded", () => {
  const level = (next) => ({
    type: "object",
    properties: Object.fromEntries([..."abcdefgh"].map((key) => [key, { $ref: `#/$defs/${next}` }])),
  });
  const $defs = Object.fromEntries(Array.from({ length: 30 }, (_, index) => [index, level(index + 1)]));
  expect(shown({ ...level(0), $defs }).split("\n").length).toBeLessThan(30_000);
});
