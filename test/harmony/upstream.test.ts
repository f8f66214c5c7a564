/** Checks against the expected outputs in openai/harmony's test-data folder, when HARMONY_TEST_DATA names a copy. */
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { HarmonyParser } from "../../harmony/parser.ts";
import { encoding, ids, spell, unspell } from "../support/models/o200k.ts";
import { renderPrompt } from "../support/models/render.ts";
import { fold } from "../support/parsed.ts";

const folder = process.env.HARMONY_TEST_DATA;
const read = (name) => readFileSync(join(folder, name), "utf8").trimEnd();
const COMPLETIONS = ["simple_reasoning_response", "simple_tool_call", "streamable_parser", "tool_response_parsing"];

/** The schemas behind the two files that declare functions. Their prose is taken from the files. */
function functionsIn(body) {
  const names = [...body.matchAll(/^type (\w+)/gm)].map((match) => match[1]);
  const notes = [...body.matchAll(/^\/\/ (.*)/gm)].map((match) => match[1]);
  const after = (label) => body.split(label)[1].split("\n")[0];
  const object = (properties, required) => ({ type: "object", properties, required });
  if (names.length === 1)
    return [
      { name: names[0], description: notes[0], parameters: object({ location: { type: "string" } }, ["location"]) },
    ];
  const format = { type: "string", enum: ["celsius", "fahrenheit"], default: "celsius" };
  const variants = [
    { type: "string", default: JSON.parse(after(" | string // default: ")) },
    { type: "number", description: after(" | number // ") },
  ];
  const sink = object({
    string: {
      type: "string",
      title: notes[6],
      description: notes[7],
      examples: notes.slice(9, 11).map((it) => JSON.parse(it.slice(2))),
    },
    string_nullable: {
      type: "string",
      nullable: true,
      description: notes[11],
      default: JSON.parse(after("null, // default: ")),
    },
    string_enum: { type: "string", enum: ["a", "b", "c"] },
    oneof_string_or_number: { oneOf: variants, description: notes[12], default: 20 },
  });
  return [
    { description: notes[0] },
    {
      description: notes[1],
      parameters: object({ location: { type: "string", description: notes[2] }, format }, ["location"]),
    },
    {
      description: notes[3],
      parameters: object({ locations: { type: "array", items: { type: "string" }, description: notes[4] }, format }, [
        "locations",
      ]),
    },
    { description: notes[5], parameters: { ...sink, description: after("(_: // ") } },
  ].map((tool, index) => ({ ...tool, name: names[index] }));
}

/** Recovers the inputs of a rendering: only its variable facts, never its fixed strings or layout. */
function inputsOf(text) {
  return [...text.matchAll(/<\|start\|>((?:(?!<\|start).)*?)<\|message\|>(.*?)(?:<\|end\|>|<\|call\|>|$)/gs)].map(
    ([, header, body]) => {
      const line = (label) => body.match(new RegExp(`^${label}: (.*)`, "m"))?.[1];
      if (header === "system") {
        const builtins = ["browser", "python"].filter((name) => body.includes(`## ${name}`));
        const channels = line("# Valid channels").split(".")[0].split(", ");
        return {
          kind: "system",
          knowledgeCutoff: line("Knowledge cutoff"),
          date: line("Current date"),
          effort: line("Reasoning"),
          builtins,
          channels,
        };
      }
      if (header === "developer") {
        return {
          kind: "developer",
          instructions: body.match(/^# Instructions\n\n(.*)/)?.[1],
          functions: body.includes("# Tools") ? functionsIn(body) : [],
        };
      }
      const [, author, recipient, channel, type] = header.match(
        /^([\w.]+)(?: to=([\w.]+))?(?:<\|channel\|>(\w+))?(?: <\|constrain\|>(\w+))?/,
      );
      return {
        kind: "text",
        author,
        recipient,
        channel,
        contentType: type && { name: type, constrained: true },
        text: body,
      };
    },
  );
}

function parse(tokens, after) {
  const parser = new HarmonyParser(encoding, after);
  return fold([...tokens.flatMap((id) => parser.push(id)), ...parser.finish()]).messages;
}

describe.skipIf(!folder)("openai/harmony's own test data (needs HARMONY_TEST_DATA)", () => {
  test("every rendering is reproduced", async () => {
    const names = readdirSync(folder).filter(
      (name) => name.endsWith(".txt") && !COMPLETIONS.includes(name.slice(5, -4)),
    );
    expect(names).toHaveLength(19);
    for (const name of names) {
      const expected = read(name);
      const prompt = expected.endsWith("assistant") ? expected : `${expected}<|start|>assistant`;
      expect(unspell(spell(await renderPrompt(inputsOf(expected), encoding))), name).toBe(prompt);
    }
  });

  test.each([
    [COMPLETIONS[0], [{ channel: "analysis" }, { channel: "final" }]],
    [
      COMPLETIONS[1],
      [{ channel: "analysis" }, { channel: "analysis", recipient: "lookup_weather", contentType: "code" }],
    ],
    [
      COMPLETIONS[2],
      [{ channel: "analysis" }, { recipient: "browser.search" }, { author: "browser.search", recipient: "assistant" }],
    ],
    [COMPLETIONS[3], [{ author: "browser.search", recipient: "assistant", channel: "commentary" }]],
  ])("%s is parsed", (name, headers) => {
    const text = read(`test_${name}.txt`);
    const tokens = /^\d/.test(text) ? text.split(/\s+/).map(Number) : ids(text);
    const bodies = [...spell(tokens).matchAll(/‹message›([^‹]*)/g)].map((match) => match[1]);
    expect(parse(tokens, text.startsWith("<|start|>") ? "nothing" : "role")).toMatchObject(
      headers.map((header, at) => ({ ...header, text: bodies[at] })),
    );
  });
});
