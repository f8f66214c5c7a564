import { describe, expect, test } from "vitest";
import { HarmonyParser } from "../../harmony/parser.ts";
import { harmonyGrammar } from "../../src/grammar/harmony-grammar.ts";
import { templateGrammar } from "../../src/grammar/template-grammar.ts";
import { TemplateReader } from "../../src/model/formats/template/template-reader.ts";
import { object } from "./schemas.ts";
import {
  allows,
  bytesOf,
  controlIds,
  encode,
  idOf,
  json,
  randomFrom,
  refusalOf,
  SEED,
  tiny,
  toEbnf,
  WALKS,
  walk,
} from "./support.ts";

const TEXT = { kind: "text" };
const BODY = json(object({ n: { enum: [1, 2] } }));
const ADD = { kind: "function", recipient: "functions.add", name: "add", body: BODY };
const NOTE = { kind: "function", recipient: "functions.note", name: "note", body: TEXT };
const PYTHON = { kind: "builtin", recipient: "python", name: "python", body: TEXT };
const PLANS = {
  json: { answer: BODY, calls: [ADD] },
  free: { answer: TEXT, calls: [ADD, PYTHON] },
  forced: { answer: undefined, calls: [ADD, NOTE, PYTHON] },
};

function expectAsPlanned(plan, events, ids) {
  const context = `seed ${SEED}: ${bytesOf(ids)}`;
  const messages = [];
  for (const event of events) {
    expect(event.type, context).not.toBe("repair");
    if (event.type === "messageStart") messages.push({ ...event.header, text: "" });
    if (event.type === "text") messages.at(-1).text += event.delta;
  }
  const last = messages.at(-1);
  const rule = last?.recipient ? plan.calls.find((it) => it.recipient === last.recipient)?.body : plan.answer;
  expect(rule, context).toBeDefined();
  if (rule === BODY) expect([{ n: 1 }, { n: 2 }], context).toContainEqual(JSON.parse(last.text));
  if (plan.answer === BODY)
    expect(
      messages.slice(0, -1).filter((it) => it.channel !== "analysis"),
      context,
    ).toEqual([]);
}

describe("Harmony", () => {
  test.each(Object.keys(PLANS))("random %s rounds need no repair and end as planned", async (name) => {
    const random = randomFrom(SEED);
    for (let count = 0; count < 2 * WALKS; count += 1) {
      const ids = await walk(toEbnf(harmonyGrammar(PLANS[name], controlIds)), random, [
        controlIds.return,
        controlIds.call,
      ]);
      const parser = new HarmonyParser({ ...tiny, controlIds });
      expectAsPlanned(
        PLANS[name],
        ids.flatMap((id) => parser.push(id)),
        ids,
      );
    }
  });

  const THINK = '‹channel›analysis‹message›Not {"JSON" <|end|> 中文\n‹end›‹start›assistant';
  const SAY = "‹channel›commentary‹message›One moment.‹end›‹start›assistant";
  const CALL = '‹message›{"n":1}‹call›';
  test.each([
    ["json", `${THINK}${THINK}‹channel›final‹message›{"n": 1}‹return›`, true],
    ["json", '‹channel›final ‹constrain›json‹message›{"n":2}‹return›', true],
    ["json", `${SAY}‹channel›final‹message›{"n":1}‹return›`, false],
    ["json", '‹channel›final‹message›{"n":1}‹end›', false],
    ["free", `${THINK}${SAY}${SAY}‹channel›final‹message›Hello.‹return›`, true],
    ["free", "‹channel›final‹message›a‹reserved›", false],
    ["free", "‹channel›analysis‹message›a\x02", false],
    ["free", "‹channel›analysis‹message›a‹return›", false],
    ["free", "‹channel›commentary to=functions.note", false],
    ["forced", `${THINK}${SAY}‹channel›commentary to=functions.add ‹constrain›json${CALL}`, true],
    ["forced", `‹channel›commentary to=functions.add‹constrain›json${CALL}`, true],
    ["forced", ` to=functions.add‹channel›commentary json${CALL}`, true],
    ["forced", `‹channel›analysis to=functions.add${CALL}`, true],
    ["forced", "‹channel›analysis to=python code‹message›print(1)‹call›", true],
    ["forced", `${THINK}‹channel›final`, false],
    ["forced", THINK + THINK, false],
    ["forced", SAY + SAY, false],
  ])("in a %s round, %j is allowed: %s", async (name, text, expected) => {
    expect(await allows(toEbnf(harmonyGrammar(PLANS[name], controlIds)), encode(text))).toBe(expected);
  });

  test("a recipient that a header cannot hold is refused", () => {
    const calls = [{ ...ADD, recipient: "functions.a b" }];
    expect(refusalOf(() => toEbnf(harmonyGrammar({ answer: TEXT, calls }, controlIds)))).toMatchObject({
      param: "tools",
    });
  });
});

describe.each(["marker tokens", "plain text"])("a chat template whose tags are %s", (style) => {
  const TAGS = style === "plain text" ? [] : ["think", "/think", "tool_call", "/tool_call"];
  const markers = new Map(TAGS.map((name) => [`<${name}>`, idOf(name)]));
  const stopIds = [idOf("stop"), idOf("eos")];
  const buildGrammar = (plan, isThinking = false) =>
    toEbnf(templateGrammar(plan, { markers, stopIds }, isThinking ? "open" : "known"));
  const tagged = (text) => encode(style === "plain text" ? text.replace(/‹(\/?t\w+)›/g, "<$1>") : text);

  test.each(Object.keys(PLANS))("random %s rounds need no repair and end as planned", async (name) => {
    const random = randomFrom(SEED);
    for (let count = 0; count < WALKS; count += 1) {
      const isThinking = count % 2 === 0;
      const ids = await walk(buildGrammar(PLANS[name], isThinking), random, stopIds);
      const reader = new TemplateReader(
        { ...tiny, markers },
        stopIds,
        { builtins: ["python"], functions: [] },
        isThinking ? "thought" : "turn",
      );
      expectAsPlanned(
        PLANS[name],
        ids.flatMap((id) => (reader.isDone ? [] : reader.push(id))),
        ids,
      );
    }
  });

  const call = (name, values) => `‹tool_call›\n{"name": "${name}", "arguments": ${values}}\n‹/tool_call›‹stop›`;
  test.each([
    ["json", '‹think›\n1 < 2 </b> <tool_call>\n‹/think›\n\n{"n": 1}‹eos›', true],
    ["json", '{"n":1}‹stop›', true],
    ["json", "Sure", false],
    ["json", "‹think›a</think>Sure", false],
    ["json", "‹think›a‹stop›", false],
    ["free", "a <<b> <tool‹stop›", true],
    ["free", `One moment.\n${call("add", '{"n": 2}')}`, true],
    ["free", "a<<tool_call>b", false],
    ["forced", call("python", '{"code": "print(\\"a\\")"}'), true],
    ["forced", `‹think›‹/think›\n\n${call("note", '{"input": "a"}')}`, true],
    ["forced", call("add", '{"n": 3}'), false],
    ["forced", "‹think›‹/think›‹stop›", false],
  ])("in a %s round, %j is allowed: %s", async (name, text, expected) => {
    expect(await allows(buildGrammar(PLANS[name]), tagged(text))).toBe(expected);
  });

  test.each([
    ["regex", 'a["\\\\\\n]é{1,2}', /^a["\\\n]é{1,2}$/],
    ["lark", 'start: "\\"\\\\" (LF | /\\d/) ~ 2\n%import common.LF', /^"\\[\n\d]{2}$/],
  ])("a tool's %s grammar holds for its input once that is unescaped", async (kind, source, expected) => {
    const plan = { answer: undefined, calls: [{ ...NOTE, body: { kind, source, param: "tools[1].format" } }] };
    const random = randomFrom(SEED);
    for (let count = 0; count < WALKS; count += 1) {
      const ids = await walk(buildGrammar(plan), random, stopIds, tagged("‹tool_call›"));
      const [written] = /\{.*\}/s.exec(bytesOf(ids).toString());
      expect(JSON.parse(written).arguments.input, `seed ${SEED}`).toMatch(expected);
    }
  });

  test("a function that shares a built-in tool's name keeps its schema", async () => {
    const grammar = buildGrammar({ answer: TEXT, calls: [PYTHON, { ...ADD, name: "python" }] });
    expect(await allows(grammar, tagged(call("python", '{"n": 1}')))).toBe(true);
    expect(await allows(grammar, tagged(call("python", '{"code": "1"}')))).toBe(false);
  });
});
