import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { loadSettings } from "../../src/settings/load.ts";
import { temporaryFolder } from "../support/files.ts";

function file(content) {
  const path = join(temporaryFolder(), "runtime.yaml");
  writeFileSync(path, content);
  return path;
}

test("options override variables, which override the file, which overrides the defaults", async () => {
  const config = file("port: 1\nslots: 1\ncontext: 100\nusage:\n  cachedTokens: all-rounds\nlimits:\n");
  const env = {
    RUNTIME_PORT: "2",
    RUNTIME_SLOTS: "2",
    RUNTIME_PYTHON_MEMORY_MB: "256",
    RUNTIME_TOOLS: "none",
    RUNTIME_HOST: "",
    RUNTIME_CHAT_SHARED_CACHE: "true",
  };
  expect(await loadSettings({ config, port: "3" }, env)).toMatchObject({
    port: 3,
    slots: 2,
    context: 100,
    host: "127.0.0.1",
    model: "gpt-oss-20b",
    tools: [],
    chat: { sharedCache: true },
    usage: { cachedTokens: "all-rounds" },
    limits: { rounds: 160 },
    python: { memoryMb: 256, timeoutSeconds: 120 },
  });
});

test("a file with a byte order mark and CRLF reads as a clean one, its paths relative to itself", async () => {
  const config = file("\ufeffport: 5\r\nmodel: ./mine\r\n");
  expect(await loadSettings({}, { RUNTIME_CONFIG: config })).toMatchObject({
    port: 5,
    model: join(dirname(config), "mine"),
  });
});

test.each([
  ["prot: 1", /runtime.yaml: Unrecognized key: "prot"/],
  ["python:\n  memoryMb: lots", /python.memoryMb in .*runtime.yaml: expected number/],
  ["port: 1\nport: 2", /unique at line 2/],
  ["mcpServers:\n  javascript:\n    command: a", /mcpServers.javascript in .*other than a role's or a built-in tool's/],
  ["browser:\n  redirects: -1", /browser.redirects in /],
  ["mcpServers:\n  notes:\n    url:", /mcpServers.notes in .*: expected either a command or a url/],
  ["- port", /"name: value"/],
  [Buffer.from("\ufeffport: 1", "utf16le"), /as UTF-8/],
])("a bad file is refused with the cause: %j", async (content, message) => {
  await expect(loadSettings({ config: file(content) }, {})).rejects.toThrow(message);
});

test("a bad variable or option is named", async () => {
  await expect(loadSettings({}, { RUNTIME_USAGE_CACHED_TOKENS: "some" })).rejects.toThrow(
    /^RUNTIME_USAGE_CACHED_TOKENS: .*"first-round"/,
  );
  await expect(loadSettings({ tools: "python,perl" }, {})).rejects.toThrow(/^The option tools: .*"python"/);
});
