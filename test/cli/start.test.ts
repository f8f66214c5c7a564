import { expect, test } from "vitest";
import { oneLine, run, runBuilt } from "../support/cli.ts";
import { temporaryFolder } from "../support/files.ts";
import { slowTest } from "../support/slow.ts";

/** Variables under which the import of a package that matches fails. */
function without(packages) {
  const moduleOf = (code) => `data:text/javascript,${encodeURIComponent(code)}`;
  const hook = `export const resolve = (name, context, next) =>
    ${packages}.test(name) ? Promise.reject(new Error(name + " was loaded")) : next(name, context);`;
  const preload = `(await import("node:module")).register(${JSON.stringify(moduleOf(hook))});`;
  return { env: { NODE_OPTIONS: `--import=${moduleOf(preload)}` } };
}

test("--help lists every command, and loads none", async () => {
  const { stdout, code } = await runBuilt(["--help"], without(/^(zod|kysely|yaml)$/));
  const names =
    "chat serve pull list rm install-cuda packages runs usage audit keys backup restore move bench doctor help".split(
      " ",
    );
  expect([code, stdout.match(/(?<=^ {2})\w[\w-]*/gm)]).toEqual([0, names]);
});

test.each([
  [[], 16],
  [["audit"], 10],
])("the help of %j lists what each command takes, as that command's own does", async (parent, count) => {
  const listed = (await run([...parent, "--help"])).stdout.match(/(?<=^ {2})(?!help)\w[\w-]*( \S+)*/gm);
  expect(listed).toHaveLength(count);
  for (const term of listed) {
    const { stdout } = await run([...parent, term.split(" ")[0], "--help"]);
    expect(stdout.split("\n")[0]).toBe(["Usage: runtime", ...parent, term].join(" "));
  }
});

slowTest("an audit command loads neither the server nor the report", async () => {
  const refused = await runBuilt(
    ["audit", "verify", "--data-dir", temporaryFolder()],
    without(/^(koa|hono\/html|protobufjs)$/),
  );
  expect(refused).toEqual(oneLine(/There is no ledger/));
  expect((await runBuilt(["audit", "--help"], without(/^commander$/))).stderr).toContain("commander was loaded");
});

slowTest("OpenTelemetry is loaded only once an endpoint is set", async () => {
  const { env } = without(/^@opentelemetry\/(?!api)/);
  const args = ["chat", "--model", "demo", "--tools", "none", "--data-dir", temporaryFolder(), "Hi"];
  expect(await runBuilt(args, { env })).toMatchObject({ code: 0 });
  const traced = await runBuilt(args, { env: { ...env, OTEL_EXPORTER_OTLP_ENDPOINT: "http://127.0.0.1:1" } });
  expect(traced.stderr).toMatch(/@opentelemetry.* was loaded/);
});

test.each([
  [["help", "pull"], /^Usage: runtime pull \[options\] <model>\n\ndownload and convert/],
  [["audit", "help", "verify"], /^Usage: runtime audit verify .*--head <hash>/s],
  [["--", "usage"], /^The ledger has no such rounds/],
  [["chat", "--help", "usage"], /^Usage: runtime chat /],
])("%j finds its command", async (args, printed) => {
  expect(await run(args)).toMatchObject({ code: 0, stdout: expect.stringMatching(printed) });
});

test("a slip in a command's name gets a suggestion", async () => {
  expect(await run(["audit", "verfy"])).toMatchObject({ code: 1, stderr: expect.stringContaining("mean verify?") });
});
