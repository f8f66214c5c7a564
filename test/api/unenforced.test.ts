import { expect, test } from "vitest";
import { answers, serveScript } from "../support/scripted.ts";

test("a format that is not strict is served, and the reply names what was not enforced", async () => {
  const { ask, chat } = await serveScript([answers('{"tags":[1,1]}'), answers('{"tags":[]}')]);
  const schema = { type: "object", properties: { tags: { type: "array", uniqueItems: true } } };
  const told = "uniqueItems at #/properties/tags";

  const { data, response } = await ask({
    text: { format: { type: "json_schema", name: "n", schema, strict: false } },
  }).withResponse();
  expect(data).toMatchObject({ output_text: '{"tags":[1,1]}', unenforced_keywords: [told] });
  expect(response.headers.get("x-unenforced-keywords")).toBe(told);

  const reply = await chat({
    response_format: { type: "json_schema", json_schema: { name: "n", schema } },
  }).asResponse();
  expect(reply.headers.get("x-unenforced-keywords")).toBe(told);
});
