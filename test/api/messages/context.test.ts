import { describe, expect, test } from "vitest";
import { ids, spell } from "../../support/models/o200k.ts";
import { answers, CODE_EXECUTION, MESSAGES_ADD, runsPython, serveScript } from "../../support/scripted.ts";

const user = (content) => ({ role: "user", content });
const assistant = (content) => ({ role: "assistant", content });
const words = (label, count = 100) => `${label} ${"word ".repeat(count)}`.trim();
const edits = (...edits) => ({ context_management: { edits } });
const tokens = (value) => ({ type: "input_tokens", value });
const uses = (value) => ({ type: "tool_uses", value });

describe("compaction", () => {
  const HISTORY = [user("Count the otters."), assistant(words("Seven", 400)), user("And the seals?")];
  const COMPACT = { type: "compact_20260112", trigger: tokens(300) };
  // Only a summary's prompt ends in an open answer.
  const isSummary = ({ prompt }) => spell(prompt).endsWith("final‹message›");
  const summarising = (next) => (generation) => (isSummary(generation) ? "Seven otters.<|return|>" : next());
  const serve = () => serveScript(summarising(() => answers("Two.")));

  test("past its trigger a history is summarised first, and the block then stands for it", async () => {
    const { message, anthropic, engine, lastPrompt } = await serve();
    const body = { model: "scripted", max_tokens: 99, messages: HISTORY, ...edits(COMPACT) };
    const reply = await message(body);
    const content = "Seven otters.\n\nThe user then wrote:\nAnd the seals?";
    const expected = { stop_reason: "end_turn", content: [{ type: "compaction", content }, { text: "Two." }] };
    expect(reply).toMatchObject(expected);
    const [summarised, answered] = engine.generations.map(({ prompt }) => prompt.length);
    const own = { input_tokens: answered, output_tokens: ids(answers("Two.")).length };
    const ofSummary = { input_tokens: summarised, output_tokens: ids("Seven otters.<|return|>").length };
    const iterations = [
      { type: "compaction", ...ofSummary },
      { type: "message", ...own },
    ];
    expect(reply.usage).toMatchObject({ ...own, iterations });
    const compacted = lastPrompt();
    expect(compacted).not.toContain("word");

    const streamed = await anthropic.beta.messages.stream(body).finalMessage();
    expect(streamed).toMatchObject(expected);
    for (const before of [HISTORY, []]) {
      await message({ messages: [...before, assistant(streamed.content), user("Thanks")] });
      expect(lastPrompt()).toBe(
        `${compacted}‹channel›final‹message›Two.‹end›‹start›user‹message›Thanks‹end›‹start›assistant`,
      );
    }
  });

  test("below its trigger nothing is summarised", async () => {
    const { message } = await serve();
    const reply = await message({ messages: HISTORY, ...edits({ ...COMPACT, trigger: tokens(1000) }) });
    expect(reply).toMatchObject({ content: [{ text: "Two." }], context_management: { applied_edits: [] } });
  });

  test.each([
    edits({ ...COMPACT, pause_after_compaction: true, instructions: "Sum up." }),
    { compaction: { type: "summarize", instructions: "Sum up." } },
  ])("%j ends with the block, which can be gone on from", async (body) => {
    const { message, lastPrompt } = await serve();
    const { stop_reason, content } = await message({ messages: HISTORY, ...body });
    expect([stop_reason, content]).toMatchObject(["compaction", [{ content: "Seven otters." }]]);
    expect(lastPrompt()).toContain("‹start›user‹message›Sum up.‹end›");
    await message({ messages: [assistant(content)] });
    expect(lastPrompt()).toMatch(/And the seals\?.*Seven otters\.‹end›‹start›assistant$/s);
  });

  test("a block carries the leading system messages and the tools that messages added", async () => {
    const { message, lastPrompt } = await serve();
    const addition = { type: "tool_addition", tool: { type: "tool_definition", definition: MESSAGES_ADD } };
    const messages = [{ role: "system", content: "Be brief." }, ...HISTORY, { role: "system", content: [addition] }];
    const first = await message({ messages, compaction: { type: "summarize" } });
    const second = await message({ messages: [assistant(first.content)], compaction: { type: "summarize" } });
    await message({ messages: [assistant(second.content), user("Go on")] });
    expect(lastPrompt()).toMatch(/# Instructions\n\nBe brief\..*type add = /s);
  });

  test("a foreign or changed block is read from its text, and an empty one is ignored", async () => {
    const { message, lastPrompt } = await serve();
    const [ours] = (await message({ messages: HISTORY, compaction: { type: "summarize" } })).content;
    for (const { encrypted_content } of [ours, { encrypted_content: "theirs" }, {}]) {
      const block = { type: "compaction", content: "Nine otters.", encrypted_content };
      await message({ messages: [...HISTORY, assistant([block]), user("Go on")] });
      expect(lastPrompt().match(/\w+ otters/g)).toEqual(["Nine otters"]);
    }
    await message({ messages: [...HISTORY, assistant([{ type: "compaction", content: null }]), user("Go on")] });
    expect(lastPrompt()).toContain("Seven word");
  });

  test("a run compacts between its calls, and its message can be sent back", async () => {
    let made = 0;
    const script = summarising(() => (made < 7 ? runsPython(`count(${++made})`) : answers("Done.")));
    const { message, lastPrompt } = await serveScript(script, { result: words("Seen"), limits: { rounds: 20 } });
    const request = { tools: [CODE_EXECUTION], ...edits({ ...COMPACT, trigger: tokens(600) }) };
    const { content } = await message(request);
    expect(content.map(({ type }) => type).join(" ")).toMatch(/_result compaction server_tool_use .* text$/);
    await message({ ...request, messages: [user("Hi"), assistant(content.slice(0, -1))] });
    expect(lastPrompt()).toMatch(/Seven otters.*count\(7\)/s);
    expect(lastPrompt()).not.toContain("count(1)");
  });
});

describe("clearing", async () => {
  const { message, anthropic, engine, lastPrompt } = await serveScript([answers("ok")], { isShared: true });
  const step = (name, n) => [
    assistant([
      { type: "thinking", thinking: `Thought${n}`, signature: "" },
      { type: "tool_use", id: `t${n}`, name, input: { n } },
    ]),
    user([{ type: "tool_result", tool_use_id: `t${n}`, content: words(`Result${n}`) }]),
  ];
  const messages = [user("Hi"), ...["read", "note", "read", "read", "read"].flatMap(step)];
  const CLEAR = { type: "clear_tool_uses_20250919", trigger: uses(4) };
  const shown = (pattern) => [...lastPrompt().matchAll(pattern)].map(([, n]) => n).join("");

  test.each([
    [{}, "234", "01234"],
    [{ trigger: uses(5) }, "01234", "01234"],
    [{ trigger: undefined }, "01234", "01234"],
    [{ trigger: tokens(500), keep: uses(1) }, "4", "01234"],
    [{ exclude_tools: ["note"], clear_tool_inputs: true }, "1234", "1234"],
    [{ clear_tool_inputs: ["note"] }, "234", "0234"],
    [{ clear_at_least: tokens(300) }, "01234", "01234"],
  ])("clear_tool_uses with %j leaves results %s and inputs %s", async (edit, results, inputs) => {
    await message({ messages, ...edits({ ...CLEAR, ...edit }) });
    expect([shown(/Result(\d)/g), shown(/"n":(\d)/g)]).toEqual([results, inputs]);
  });

  test("the reply and a count say what was cleared", async () => {
    await message({ messages });
    const reply = await message({ messages, ...edits(CLEAR) });
    const [before, after] = engine.generations.slice(-2).map(({ prompt }) => prompt.length);
    expect(reply.context_management.applied_edits).toEqual([
      { type: CLEAR.type, cleared_tool_uses: 2, cleared_input_tokens: before - after },
    ]);
    expect(await anthropic.beta.messages.countTokens({ model: "scripted", messages, ...edits(CLEAR) })).toEqual({
      input_tokens: after,
      context_management: { original_input_tokens: before },
    });
  });

  test("clear_thinking takes the reasoning of interrupted turns, unless it keeps all", async () => {
    const interrupted = [user("Hi"), ...step("read", 0), user("No, this"), ...step("read", 1), ...step("read", 2)];
    const type = "clear_thinking_20251015";
    const reply = await message({ messages: interrupted, ...edits({ type }) });
    expect(shown(/Thought(\d)/g)).toBe("12");
    expect(reply.context_management.applied_edits).toMatchObject([{ type, cleared_thinking_turns: 1 }]);
    await message({ messages: interrupted, ...edits({ type, keep: "all" }) });
    expect(shown(/Thought(\d)/g)).toBe("012");
  });

  test("an unknown edit is refused", async () => {
    await expect(message(edits({ type: "shuffle" }))).rejects.toThrow(/edits\[0\]\.type: .*shuffle.* is not supported/);
  });
});
