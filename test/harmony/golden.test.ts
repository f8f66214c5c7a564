import { expect, test } from "vitest";
import { HarmonyParser } from "../../harmony/parser.ts";
import { encoding, spell, unspell } from "../support/models/o200k.ts";
import { renderPrompt } from "../support/models/render.ts";
import { fold } from "../support/parsed.ts";
import cases from "./fixtures/cases.json";
import golden from "./fixtures/golden.json";

test.each(Object.entries(cases.render))("renders the ids that openai-harmony does: %s", async (name, messages) => {
  const rendered = await renderPrompt(messages, encoding);
  expect(spell(rendered)).toBe(spell(golden.render[name]));
  expect(rendered).toEqual(golden.render[name]);
});

test("writes random schemas as openai-harmony does", async () => {
  expect(golden.schemas.length).toBeGreaterThan(50);
  for (const { schema, text } of golden.schemas) {
    const rendered = await renderPrompt(
      [{ kind: "developer", functions: [{ name: "f", parameters: schema }] }],
      encoding,
    );
    expect(unspell(spell(rendered)), JSON.stringify(schema)).toBe(text);
  }
});

test.each(golden.parse)("reads what openai-harmony reads, with no repair: $text", ({ ids, messages }) => {
  const parser = new HarmonyParser(encoding);
  const parsed = fold([...ids.flatMap((id) => parser.push(id)), ...parser.finish()]);
  expect(
    parsed.messages.map(({ complete: _, recipient = null, contentType = null, ...rest }) => ({
      ...rest,
      recipient,
      contentType,
    })),
  ).toEqual(messages);
  expect(parsed.repairs).toEqual([]);
});
