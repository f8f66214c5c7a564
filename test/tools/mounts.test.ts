import { mkdirSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { mountArguments } from "../../tools/sandbox/mounts.ts";
import { temporaryFolder } from "../support/files.ts";

vi.mock("node:fs", async (original) => {
  const fs = await original();
  return { ...fs, realpathSync: vi.fn(fs.realpathSync) };
});

test.runIf(process.platform === "linux")("a data folder is covered where /usr/local is a link", () => {
  const local = realpathSync(temporaryFolder());
  mkdirSync(join(local, "share/data"), { recursive: true });
  vi.mocked(realpathSync).mockImplementation((path) => path.replace(/^\/usr\/local/, local));
  const words = mountArguments({ readable: {}, hidden: ["/usr/local/share/data"] });
  expect(words.join(" ")).toContain("--tmpfs /usr/local/share/data ");
});
