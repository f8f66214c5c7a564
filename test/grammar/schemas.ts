import { z } from "zod";

export const object = (properties, more = {}) => ({
  type: "object",
  properties,
  required: Object.keys(properties),
  additionalProperties: false,
  ...more,
});
const string = (more) => ({ type: "string", ...more });
const integer = { type: "integer" };
const pet = (kind, more) => ({ type: "object", properties: { kind: { const: kind, default: kind }, ...more } });

const FORMATS = {
  date: ["2024-02-29", "2000-02-29", "1999-12-31"],
  time: ["23:59:59Z", "08:00:00.125+05:30"],
  "date-time": ["2025-06-28T12:00:00Z"],
  "iso-time": ["12:00:00"],
  "iso-date-time": ["2025-06-28T12:00:00"],
  duration: ["P3W", "P1Y2M3DT4H5M6S", "PT30M"],
  email: ["first.last+tag@mail.example.org"],
  hostname: ["a-b.example.org"],
  ipv4: ["192.0.2.255"],
  ipv6: ["::", "2001:db8::1", "1:2:3:4:5:6:7:8"],
  uuid: ["123e4567-e89b-12d3-a456-426614174000"],
  uri: ["https://example.org:8080/a%20b?c=d#e", "mailto:a@example.org"],
  "uri-reference": ["../a/b?c", "#top"],
  "json-pointer": ["", "/a~1b/0"],
  byte: ["aGk="],
};

/** A title, a schema, and values that a model must be able to write under it. */
export const SCHEMAS = [
  ["anything", {}, [null, -1.5e-7, "é\n", [1, [true]], { a: { b: [] } }]],
  ["any object", { type: "object" }, [{}, { a: 1, 'b"': ["c"] }]],
  ["type lists", { type: ["string", "null"] }, ["", null]],
  ["nullable", { type: "integer", nullable: true }, [0, null]],
  [
    "enum",
    { enum: ['a"b', "\\", "\x01", "é😀", '" | r1 "', 1.5, null, [1, 2], { a: [] }] },
    ['a"b', "\x01", "é😀", { a: [] }],
  ],
  ["enum with other keywords", { type: "string", enum: ["a", "bb", "cc", 1], minLength: 2, pattern: "b" }, ["bb"]],
  ["lengths", string({ minLength: 2, maxLength: 4 }), ["ab", "中文😀é", '"\\\n', "aü\x01"]],
  ["long lengths", string({ minLength: 70, maxLength: 200 }), ["x".repeat(70), "abc".repeat(43), "é".repeat(200)]],
  ["a huge maxLength", string({ maxLength: 2 ** 31 }), ["", "abc".repeat(50)]],
  ["adjacent counted strings", { type: "array", items: string({ minLength: 1, maxLength: 2 }) }, [["ab", "c", "a"]]],
  ["a dot in a pattern", string({ pattern: "^.{1,5}$" }), ['"', "\\\t", "😀😀😀😀😀"]],
  ["an unanchored pattern", string({ pattern: "@[.0-9]|^b|c$" }), ["x@1y", "bx", "xc"]],
  ["a negated class", string({ pattern: "^[^é\\s]+$" }), ["ü\x01"]],
  ["a Unicode property", string({ pattern: "^\\p{Lu}\\p{L}*$" }), ["Éa中"]],
  ["leading lookaheads", string({ pattern: "^(?!\\.)(?!.*\\.\\.)(?=.*b)[ab.]+$" }), ["a.b"]],
  ["a pattern with lengths", string({ pattern: "^[a-z]+$", minLength: 3, maxLength: 40 }), ["abc", "z".repeat(40)]],
  ["a long pattern", string({ pattern: "^.{2,30}$" }), ["ab", 'abc "É" 中文\t😀\u00a0', "abc".repeat(10)]],
  ["a long pattern with a narrow part", string({ pattern: "^[a-zé ]{0,30}[a-c]\\W{1,2}$" }), ["the é abc中", "a.."]],
  [
    "strings that begin alike",
    {
      anyOf: [
        string({ maxLength: 2 }),
        string({ pattern: "^[a-z]{1,30}$" }),
        { const: "abc-1" },
        string({ format: "date" }),
      ],
    },
    ["A!", "abcd", "abc-1", "2024-01-31"],
  ],
  ["zod's never", z.toJSONSchema(z.object({ a: z.never().optional(), b: z.boolean() })), [{ b: true }]],
  ["pydantic's URL", string({ format: "uri", minLength: 1, maxLength: 2083 }), ["https://example.org/a"]],
  ["integer bounds", { type: "integer", minimum: -17, exclusiveMaximum: 1234.5 }, [-17, 0, 999, 1234]],
  ["float bounds", { type: "number", minimum: 0.5, exclusiveMaximum: 1.25 }, [0.5, 1, 1.2499999999999998]],
  ["negative bounds", { type: "number", exclusiveMinimum: -120.25, maximum: -0.001 }, [-120.2, -7, -0.001]],
  ["a positive number", { type: "number", exclusiveMinimum: 0 }, [0.000001, 1, 123456789.25]],
  [
    "a narrow range",
    { type: "number", exclusiveMinimum: 0.1, exclusiveMaximum: 0.10000000000000003 },
    [0.10000000000000002],
  ],
  ["multiples", { type: "integer", multipleOf: 15, minimum: -30 }, [-30, 0, 4500]],
  ["int32", { type: "integer", format: "int32" }, [-(2 ** 31), 2 ** 31 - 1]],
  [
    "item counts",
    { type: "array", items: integer, minItems: 2, maxItems: 3 },
    [
      [1, 2],
      [1, 2, 3],
    ],
  ],
  ["a tuple", { type: "array", prefixItems: [integer, string()], items: false, minItems: 1 }, [[1], [1, "a"]]],
  ["a tuple with a rest", { type: "array", prefixItems: [string()], items: integer, minItems: 3 }, [["a", 1, 2, 3]]],
  [
    "optional properties",
    object({ a: integer, b: integer, c: false, d: integer }, { required: [] }),
    [{}, { b: 1 }, { a: 1, d: 2 }],
  ],
  ["odd names", object({ 'a"b\\': integer, "": integer, "\x02/~é": integer }), [{ 'a"b\\': 1, "": 2, "\x02/~é": 3 }]],
  ["an undeclared required name", { type: "object", required: ["b"], additionalProperties: integer }, [{ b: 1, c: 2 }]],
  [
    "other properties",
    object({ "": integer, a: integer }, { additionalProperties: { type: "null" } }),
    [{ "": 1, a: 1, ab: null }],
  ],
  [
    "property names and counts",
    { type: "object", propertyNames: { pattern: "^[ab]$" }, minProperties: 1, maxProperties: 2 },
    [{ a: 1, b: 2 }],
  ],
  ["recursion", object({ next: { anyOf: [{ $ref: "#" }, { type: "null" }] } }), [{ next: { next: null } }]],
  [
    "a reference with siblings",
    { $ref: "#/definitions/a~1b%20c", minimum: 3, definitions: { "a/b c": { type: "integer", maximum: 5 } } },
    [3, 5],
  ],
  [
    "allOf",
    {
      allOf: [
        { type: "object", properties: { a: integer } },
        { properties: { a: { minimum: 7 }, b: integer }, required: ["a"] },
      ],
    },
    [{ a: 7, b: 1 }],
  ],
  [
    "anyOf beside properties",
    object({ a: integer, b: integer }, { required: [], anyOf: [{ required: ["a"] }, { required: ["b"] }] }),
    [{ a: 1 }, { b: 1 }],
  ],
  ["an impossible case", { anyOf: [object({ a: string({ minLength: 2, maxLength: 1 }) }), integer] }, [1]],
  ["oneOf by type", { oneOf: [integer, string(), { type: "array" }] }, [1, "a", []]],
  [
    "pydantic's discriminated union",
    {
      $defs: { Cat: pet("cat", { lives: integer }), Dog: pet("dog", {}) },
      oneOf: [{ $ref: "#/$defs/Cat" }, { $ref: "#/$defs/Dog" }],
      discriminator: { propertyName: "kind" },
    },
    [{ kind: "cat", lives: 9 }, { kind: "dog" }],
  ],
  [
    "annotations",
    object({ not: string({ format: "path", title: "t", examples: [{ if: 1 }], "x-y": { not: {} } }) }),
    [{ not: "a" }],
  ],
  [
    "a zod model",
    z.toJSONSchema(
      z.object({
        count: z.int(),
        id: z.uuid(),
        email: z.email().max(254),
        at: z.iso.datetime(),
        tags: z.record(z.string(), z.number().min(0).max(1)),
        shape: z.discriminatedUnion("is", [z.object({ is: z.literal("dot") }), z.object({ is: z.literal("box") })]),
        note: z.string().min(1).nullish(),
      }),
    ),
    [
      {
        count: -9007199254740991,
        id: "123e4567-e89b-42d3-a456-426614174000",
        email: "a.b@example.org",
        at: "2024-02-29T10:00:00.5Z",
        tags: { a: 0.25 },
        shape: { is: "box" },
      },
    ],
  ],
  ...Object.entries(FORMATS).map(([format, values]) => [`format ${format}`, string({ format }), values]),
];
