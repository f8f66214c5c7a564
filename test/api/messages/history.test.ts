/** A client resends its whole history, so no block in it may be refused. */
import { expect, test } from "vitest";
import { answers, MESSAGES_ADD, serveScript } from "../../support/scripted.ts";

const { message, lastPrompt } = await serveScript([answers("ok")], { isShared: true });

const user = (...content) => ({ role: "user", content });
const assistant = (...content) => ({ role: "assistant", content });
const text = (text) => ({ type: "text", text });
const HI = user(text("Hi"));
const OK = assistant(text("So."));
const USE = assistant({ type: "tool_use", id: "a", name: "add", input: {} });
const result = (...content) => ({ type: "tool_result", tool_use_id: "a", content });

const IMAGE = { type: "image", source: { type: "base64", media_type: "image/png", data: "AAAA" } };
const PDF = { type: "document", source: { type: "base64", media_type: "application/pdf", data: "AAAA" } };
const NO_IMAGE = "[An image was left out here, because you cannot read it.]";
const NO_PDF = "[A document was left out here, because you cannot read it.]";

const promptAfter = (...messages) => message({ tools: [MESSAGES_ADD], messages }).then(lastPrompt);

const UNREADABLE = [
  [IMAGE, NO_IMAGE, "type"],
  [PDF, NO_PDF, "source.type"],
  [{ type: "document", source: { type: "url", url: "https://a.example/a.pdf" } }, NO_PDF, "source.type"],
  [{ type: "document", source: { type: "content", content: [text("Look"), IMAGE] } }, NO_IMAGE, "source.content"],
  [{ type: "document", source: { type: "text", data: "2+2" }, citations: { enabled: true } }, "2+2", "citations"],
  [{ type: "hologram" }, '[Content of type "hologram" was left out here', "type"],
];

test.each(UNREADABLE)(
  "unreadable block %# is refused only if the user has just sent it",
  async (block, note, field) => {
    expect(await promptAfter(user(block), OK, HI)).toContain(note);
    expect(await promptAfter(user(block), HI)).toContain(note);
    expect(await promptAfter(HI, USE, user(result(block)))).toContain(note);
    expect(await promptAfter(HI, USE, user(result(text("Read.")), block))).toContain(note);
    await expect(
      promptAfter(HI, OK, user(text("See"), block), { role: "system", content: "Go." }),
    ).rejects.toMatchObject({
      status: 400,
      error: { error: { param: `messages[2].content[1].${field}` } },
    });
  },
);

test("a note stands in a result where the picture stood", async () => {
  expect(await promptAfter(HI, USE, user(result(text("Before"), IMAGE, text("After"))))).toContain(
    `‹start›functions.add to=assistant‹channel›commentary‹message›Before\n\n${NO_IMAGE}\n\nAfter‹end›`,
  );
});

const served = (name, type, content) => [
  { type: "server_tool_use", id: "s", name, input: { asked: "Which?" } },
  { type, tool_use_id: "s", content },
];

test.each([
  [served("advisor", "advisor_tool_result", { type: "advisor_result", text: "Try B." }), /advisor.*Which\?.*Try B\./],
  [served("advisor", "advisor_tool_result", { encrypted_content: "SECRET" }), /"encrypted_content":"\[left out\]"/],
  [
    served("bash_code_execution", "bash_code_execution_tool_result", { stdout: "a.txt", stderr: "", return_code: 0 }),
    /a\.txt/,
  ],
  [served("text_editor_code_execution", "text_editor_code_execution_tool_result", { content: "Line 1" }), /Line 1/],
  [served("tool_search_tool_bm25", "tool_search_tool_result", { error_code: "unavailable" }), /unavailable/],
  [served("code_execution", "code_execution_tool_result", { encrypted_stdout: "x", stderr: "" }), /it is encrypted/],
  [served("web_fetch", "web_fetch_tool_result", { url: "https://a.example/", content: PDF }), /text is not kept/],
  [served("oracle", "oracle_tool_result", {}), /Content of type "oracle_tool_result" was left out/],
  [
    [
      { type: "mcp_tool_use", id: "m", name: "draw", server_name: "art", input: {} },
      { type: "mcp_tool_result", tool_use_id: "m", content: [IMAGE] },
    ],
    /art\.draw to=assistant.*An image was left out/,
  ],
  [[{ type: "connector_text", connector_text: "One moment.", signature: "x" }], /‹message›One moment\./],
  [[IMAGE], /‹start›developer‹message›# Instructions\n\n\[An image was left out/],
])("the model reads answer %# from a conversation that began elsewhere", async (blocks, expected) => {
  expect(await promptAfter(HI, assistant(...blocks), HI)).toMatch(expected);
});

test("blocks about Anthropic's own state leave no trace, not even between two texts", async () => {
  const fallback = { type: "fallback", from: { model: "a" }, to: { model: "b" } };
  const listing = { type: "mcp_tool_listing", mcp_server_name: "art", tools: [] };
  const edits = { type: "cache_edits", edits: [] };
  const plain = await promptAfter(HI, OK, HI);
  expect(await promptAfter(HI, assistant(listing, text("S"), fallback, text("o.")), user(edits, text("Hi")))).toBe(
    plain,
  );
});

test("a browser's state and a call that is still running are shown", async () => {
  const state = { type: "browser_state", tabs: [{ tab_id: "1", title: "Home", url: "https://a.example/" }] };
  const prompt = await promptAfter(HI, USE, user({ ...result(state), status: "running" }));
  expect(prompt).toContain(`Still running: The browser's state: {"tabs":[{"tab_id":"1","title":"Home"`);
});

test("an earlier upload that has expired leaves a note", async () => {
  const upload = user({ type: "container_upload", file_id: "file-gone" });
  expect(await promptAfter(upload, OK, HI)).toContain("is no longer available");
  await expect(promptAfter(upload)).rejects.toMatchObject({ status: 404 });
});

test("a system message can last for one turn, or only set the effort", async () => {
  const passing = { role: "system", content: "Just now.", clear_at: "next_user_message" };
  expect(await promptAfter(HI, passing)).toContain("Just now.");
  expect(await promptAfter(HI, passing, OK, HI)).not.toContain("Just now.");
  expect(await promptAfter(HI, { role: "system", output_config: { effort: "high" } })).toContain("Reasoning: high");
});

test("a refusal has the words on which Claude Code takes the picture or PDF out", async () => {
  await expect(promptAfter(user(IMAGE))).rejects.toThrow("Could not process image");
  await expect(promptAfter(user(PDF))).rejects.toThrow("Could not process PDF");
});
