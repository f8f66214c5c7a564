import { expect, test } from "vitest";
import { PLAIN, serveTemplate } from "./serve-template.ts";

test("absent tools and documents are none to a template, as in transformers", async () => {
  const guards = "{% if tools is not none %}tools;{% endif %}{% if documents is not none %}documents;{% endif %}";
  const { ask, prompts } = await serveTemplate(guards + PLAIN, ["Yes.<|out|>"]);
  await ask();
  expect(prompts()).toEqual(["‹in›user:Hi‹out›\n‹in›assistant:"]);
});
