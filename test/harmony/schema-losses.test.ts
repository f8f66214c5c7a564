import { join } from "node:path";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { renderType } from "../../harmony/schema-types.ts";
import { installNpm } from "../clients/install.ts";
import { temporaryFolder } from "../support/files.ts";
import { ADD, answers, serveScript } from "../support/scripted.ts";
import { findLosses, showSchema } from "./schema-losses.ts";

const STRING = { type: "string" };
const ITEM = { type: "object", properties: { sku: STRING } };

test.each([
  [{ type: ["array", "null"], items: ITEM }, "x?: {\n    sku?: string,\n    }[] | null,"],
  [{ properties: { sku: STRING } }, "x?: {\n    sku?: string,\n    },"],
  [{ type: ["string", "null"], enum: ["a", null] }, 'x?: "a" | null,'],
  [{ type: "integer", enum: [1, 2] }, "x?: 1 | 2,"],
  [{ const: 'say "hi"' }, 'x?: "say \\"hi\\"",'],
  [false, "x?: never,"],
  [{ type: "number", description: "Age.", minimum: 0 }, '// Age. {"minimum":0}\nx?: number,'],
  [
    { type: "array", items: { ...STRING, description: "A tag." } },
    '// {"items":{"description":"A tag."}}\nx?: string[],',
  ],
  [
    { allOf: [ITEM, { properties: { n: STRING }, required: ["sku"] }] },
    "x?: {\n    sku: string,\n    n?: string,\n    },",
  ],
  [{ type: ["string", "array"], items: STRING }, "x?:\n | string\n | string[]\n,"],
  [
    { type: ["object", "null"], properties: { a: { type: ["string", "null"] } } },
    "x?:\n | {\n   a?: string | null,\n   }\n | null\n,",
  ],
  [
    { description: "Where.", anyOf: [{ ...STRING, description: "A name." }, { type: "number" }] },
    "// Where. First case: A name.\nx?:\n | string\n | number\n,",
  ],
])("%j is shown whole", (x, lines) => {
  expect(showSchema({ type: "object", properties: { x } })).toBe(`{\n${lines}\n}`);
});

/** `@` becomes a text, and -1 a number, that occurs nowhere else in the schema. So no fact can pass for another. */
function makeUnique(schema) {
  let count = 1000;
  return JSON.parse(JSON.stringify(schema).replace(/@|-1\b/g, (mark) => (mark === "@" ? `w${count++}` : count++)));
}

const named = (schema) =>
  fc.array(schema, { maxLength: 3 }).map((all) => Object.fromEntries(all.map((it, at) => [`@_${at}`, it])));
const someOf = (keywords, maxLength) =>
  fc
    .array(fc.oneof(...Object.entries(keywords).map((entry) => fc.tuple(fc.constant(entry[0]), entry[1]))), {
      maxLength,
    })
    .map(Object.fromEntries);
const text = fc.constantFrom("@", '@ "quoted"\nand null');
const value = fc.constantFrom("@", '@"', -1, null, ["@"], { a: "@" });
const type = fc.constantFrom("object", "array", "string", "integer", "null");

const anySchema = fc.letrec((tie) => {
  const schema = fc.oneof({ maxDepth: 3 }, tie("leaf"), tie("branch"), tie("branch"));
  const list = fc.array(fc.oneof(schema, fc.constant({ type: "null" })), { minLength: 1, maxLength: 3 });
  const plain = {
    ...{ type: fc.oneof(type, fc.uniqueArray(type, { minLength: 1 })), nullable: fc.boolean() },
    ...{ description: text, title: text, format: text, "x-own": text, minimum: fc.constant(-1) },
    ...{
      const: value,
      default: value,
      enum: fc.array(value, { maxLength: 3 }),
      examples: fc.array(value, { maxLength: 2 }),
    },
    ...{ required: fc.constant(["@"]), $ref: fc.constantFrom("#", "#/$defs/a", "#/$defs/b") },
  };
  const nested = {
    ...{ properties: named(schema), patternProperties: named(schema), items: fc.oneof(schema, list) },
    ...{ anyOf: list, oneOf: list, allOf: list, prefixItems: list, additionalProperties: schema, not: schema },
  };
  return {
    leaf: someOf(plain, 4),
    branch: fc.tuple(someOf(plain, 3), someOf(nested, 3)).map(([a, b]) => ({ ...a, ...b })),
  };
}).branch;

test("no name, value or description of any schema is lost", () => {
  fc.assert(
    fc.property(anySchema, anySchema, anySchema, (root, a, b) => {
      const schema = makeUnique({ ...root, $defs: { a, b } });
      expect(findLosses(schema, showSchema(schema))).toEqual([]);
    }),
  );
});

test("a schema that openai-harmony shows whole is shown exactly as it does", () => {
  const notes = { description: text, title: text, default: value, examples: fc.constant(["@"]) };
  const scalar = fc.constantFrom(STRING, { type: "integer" }, { type: "boolean" }, { ...STRING, enum: ["@", "@"] });
  const { object } = fc.letrec((tie) => ({
    type: fc.oneof({ maxDepth: 2 }, scalar, tie("object"), tie("array")),
    array: tie("type").map((items) => ({ type: "array", items })),
    property: fc.oneof(
      tie("type"),
      scalar.map((it) => ({ ...it, nullable: true })),
      fc.constantFrom(
        { type: ["number", "string", "null"] },
        { oneOf: [STRING, { type: "number", description: "@" }] },
      ),
    ),
    object: named(fc.tuple(tie("property"), someOf(notes, 3)).map(([a, b]) => ({ ...a, ...b }))).map((properties) => ({
      type: "object",
      properties,
      required: Object.keys(properties).slice(1),
    })),
  }));
  // golden.test.ts holds `renderType` to openai-harmony's own output.
  fc.assert(fc.property(object, (schema) => void expect(showSchema(schema)).toBe(renderType(schema, ""))));
});

describe.runIf(process.env.TEST_DOWNLOADS)("real MCP servers (needs TEST_DOWNLOADS)", { timeout: 300_000 }, () => {
  const SERVERS = {
    "mcp-server-filesystem": "@modelcontextprotocol/server-filesystem@2026.8.31",
    "mcp-server-memory": "@modelcontextprotocol/server-memory@2026.8.31",
    "mcp-server-github": "@modelcontextprotocol/server-github@2025.4.8",
    "playwright-mcp": "@playwright/mcp@0.0.86",
    "notion-mcp-server": "@notionhq/notion-mcp-server@2.5.2",
  };

  test.each(Object.keys(SERVERS))("each tool of %s reaches the prompt whole", async (name) => {
    const command = join(installNpm(SERVERS[name]), "node_modules", ".bin", name);
    const cwd = temporaryFolder();
    const client = new Client({ name: "test", version: "1" });
    onTestFinished(() => client.close());
    await client.connect(
      new StdioClientTransport({ command, args: name.endsWith("filesystem") ? [cwd] : [], cwd, stderr: "ignore" }),
    );
    const { tools } = await client.listTools();
    expect(tools.length).toBeGreaterThan(8);

    const { ask, lastPrompt } = await serveScript(tools.map(() => answers("ok")));
    for (const { name, description, inputSchema } of tools) {
      await ask({ tools: [{ ...ADD, name, description, parameters: inputSchema }] });
      expect(findLosses(inputSchema, lastPrompt()), name).toEqual([]);
    }
  });
});
