import { expect, test } from "vitest";
import { simplifySchema } from "../../harmony/schema-simplify.ts";
import { renderType } from "../../harmony/schema-types.ts";

const $defs = { "a b/c": { type: "boolean" }, either: { anyOf: [{ type: "string" }, { type: "integer" }] } };

test.each([
  ["#/$defs/either/anyOf/1", "number"],
  ["#/%24defs/a%20b~1c", "boolean"],
  ["#/$defs/either/anyOf/2", "any"],
  ["#/$defs/either/anyOf/length", "any"],
  ["#/$defs/missing/100%", "any"],
])("the model reads a reference to %s as %s", ($ref, type) => {
  const schema = { type: "object", properties: { x: { $ref } }, $defs };
  expect(renderType(simplifySchema(schema), "")).toContain(`\nx?: ${type},\n}`);
});
