/** A container's files after its sandbox has gone, with the real sandboxes and a scripted model. */
import fc from "fast-check";
import { afterAll, describe, expect, test } from "vitest";
import { removeFile } from "../../../src/store/file-content.ts";
import { PythonTool } from "../../../tools/python/python-tool.ts";
import { servePython } from "../../support/python-server.ts";
import { slowTest } from "../../support/slow.ts";
import { as, keyFor } from "../../support/store/keys.ts";
import { hasNative, PYTHON } from "../../tools/support.ts";

const tools = {};
afterAll(() => Promise.all(Object.values(tools).map((tool) => tool.close())));
function serve(options, sandbox = "native") {
  tools[sandbox] ??= new PythonTool({ ...PYTHON, sandbox, memoryMb: 256, diskMb: 96, outputCharacters: 16_000 });
  return servePython(tools[sandbox], options);
}

const RESTARTED = /^\[WARN\] The container was restarted: its variables.* are put back.*\n/;
const inline = (filename, text) => ({
  input: [{ role: "user", content: [{ type: "input_file", filename, file_data: btoa(text) }] }],
});

/** Prints each file's text, with a star if it is a program, each link's target, and each empty folder. */
const DESCRIBE = `
import json, os
found = {}
for folder, folders, names in os.walk('.'):
    if not folders + names and folder != '.': found[folder[2:]] = '/'
    for path in (os.path.join(folder, name) for name in names):
        star = '*' if os.lstat(path).st_mode & 0o100 else ''
        found[path[2:]] = '>' + os.path.basename(os.readlink(path)) if os.path.islink(path) else open(path).read() + star
print(json.dumps(found))`;
const described = ({ printed }) => JSON.parse(printed.replace(RESTARTED, ""));

async function putsEverythingBack(sandbox) {
  const { run } = await serve({ containers: { kept: 0 } }, sandbox);
  const first = await run(
    `import os; x = 1
os.makedirs('d/empty'); os.symlink('00', 'link'); os.remove('in.txt'); open('odd\\\\name', 'w').write('odd')
for n in range(25): open(f'{n:02}', 'w').write(str(n))
os.chmod('01', 0o755)`,
    inline("in.txt", "given"),
  );
  const edit = "import os; os.remove('02'); os.remove('23'); [open(n, 'a').write('!') for n in ['01', '24']]; x";
  const second = await run(edit, { previous_response_id: first.id });
  expect(second.printed).toMatch(RESTARTED);
  expect(second.printed).toContain("NameError");
  const numbers = Array.from({ length: 25 }, (_, n) => [String(n).padStart(2, "0"), String(n)]);
  expect(described(await run(DESCRIBE, { previous_response_id: second.id }))).toEqual({
    ...Object.fromEntries(numbers.filter(([name]) => name !== "02" && name !== "23")),
    ...{ "01": "1!*", 24: "24!", "d/empty": "/", link: ">00", "odd\\name": "odd" },
  });
  expect([first.item.state_lost, second.item.state_lost]).toEqual([undefined, true]);
}

slowTest("an embedded sandbox gets all of its files back too", () => putsEverythingBack("embedded"));

describe.runIf(hasNative)("needs bubblewrap and Python", () => {
  test("after an eviction every file, link and folder is back, and what was removed stays so", () =>
    putsEverythingBack("native"));

  test("another server puts the files back, and the first then drops the variables that have missed a run", async () => {
    const one = await serve();
    const two = await serve({ dataDir: one.dataDir });
    const { item } = await one.run("x = 1; open('a', 'w').write('1')");
    const container = item.container_id;
    expect((await two.run("x = 2; open('a', 'a').write('2')", { container })).printed).toMatch(RESTARTED);
    const back = await one.run("'x' in globals(), open('a').read()", { container });
    expect(back.printed.replace(RESTARTED, "told ")).toBe("told (False, '12')");
    expect((await one.run("1", { container })).printed).toBe("1");
  });

  test("a crash is reported once, and loses only the files of its own call", async () => {
    const { run } = await serve();
    const container = (await run("open('a', 'w').write('1')")).item.container_id;
    const crashed = await run("import os; open('b', 'w').close(); os._exit(1)", { container });
    expect(crashed.printed).toMatch(/crashed\. The container was restarted/);
    expect((await run("import os; os.listdir()", { container })).printed).toBe("['a']");
  });

  test("one key's containers do not evict another's", async () => {
    const { run, services } = await serve({ containers: { kept: 2 } });
    const [quiet, busy] = [as(await keyFor(services, "quiet")), as(await keyFor(services, "busy"))];
    const container = (await run("x = 1", {}, quiet)).item.container_id;
    for (let count = 0; count < 3; count++) await run("1", {}, busy);
    expect((await run("x", { container }, quiet)).printed).toBe("1");
  });

  test("the model is told of a file that cannot be put back, and of a container that has expired", async () => {
    let nowMs = 0;
    const { run, client, services } = await serve({ containers: { kept: 0 }, now: () => new Date(nowMs) });
    const body = { store: false, ...inline("in.txt", "given") };
    const first = await run("open('a', 'w').write('1')", body);
    expect((await client.files.list()).data.map(({ filename }) => filename)).toEqual(["a"]);
    // Not through the API, which would also take it out of the container.
    await removeFile(services.database, first.item.files[0].file_id);
    const more = { store: false, input: [...body.input, ...first.output, { role: "user", content: "More" }] };
    expect((await run("import os; os.listdir()", more)).printed).toMatch(
      /\['in.txt'\]\n.*not put in \/mnt\/data: a\.$/,
    );
    nowMs = 3_600_000;
    expect((await run("import os; os.listdir()", more)).printed).toMatch(/defined or wrote is gone\.\n\['in.txt'\]$/);
  });

  test("once a key's storage is full, the model reads that its files are not stored, and still has them", async () => {
    const { run, services } = await serve();
    const key = as(await keyFor(services, "ada", { storage_mb: 0.01 }));
    const first = await run("open('a', 'w').write('x' * 20_000)", { store: false }, key);
    const body = { store: false, container: first.item.container_id };
    const second = await run("open('a', 'w').write('new')", body, key);
    expect([second.printed, second.item.files]).toEqual([expect.stringMatching(/not be stored.*"ada"/), undefined]);
    expect((await run("open('a').read()", body, key)).printed).toBe("'new'");
  });

  slowTest("a file that is too large to keep is named after the restart", async () => {
    const { run } = await serve({ containers: { kept: 0 } });
    const { id } = await run("for name, mb in [('kept', 33), ('lost', 40)]: open(name, 'wb').write(bytes(mb << 20))");
    const { printed } = await run("import os; os.listdir(), os.path.getsize('kept')", { previous_response_id: id });
    expect(printed).toMatch(/\(\['kept'\], 34603008\)\n\[WARN\] Not put back in \/mnt\/data: lost\.$/);
  });

  slowTest("after any changes by the code and the client, a new sandbox has what the old one had", async () => {
    const { run, client, services } = await serve();
    const kinds = ["write", "write", "remove", "link", "program", "folder", "many", "put", "delete", "evict"];
    const step = fc.record({ kind: fc.constantFrom(...kinds), name: fc.constantFrom("a", "z", "m21") });
    const property = fc.asyncProperty(fc.array(step, { minLength: 8, maxLength: 12 }), async (steps) => {
      const { id: container } = await client.containers.create({ name: "random" });
      const expected = {};
      for (const [index, { kind, name }] of steps.entries()) {
        const text = `text ${index}`;
        const clear = `import os\nif os.path.lexists('${name}'): (os.rmdir if os.path.isdir('${name}') else os.remove)('${name}')\n`;
        const write = `open('${name}', 'w').write('${text}')\n`;
        const [code, entry] =
          {
            write: [write, text],
            remove: ["", undefined],
            link: [`os.symlink('nowhere', '${name}')`, ">nowhere"],
            program: [`${write}os.chmod('${name}', 0o755)`, `${text}*`],
            folder: [`os.mkdir('${name}')`, "/"],
          }[kind] ?? [];
        if (code !== undefined) {
          await run(clear + code, { container });
          expected[name] = entry;
        } else if (kind === "many") {
          await run(`${clear}for n in range(21): open(f'A{n}', 'w').write('${text}')\n${write}`, { container });
          for (const each of [name, ...Array.from({ length: 21 }, (_, n) => `A${n}`)]) expected[each] = text;
        } else if (kind === "put" && expected[name] !== "/") {
          await client.containers.files.create(container, { file: new File([text], name) });
          // The sandbox has to see it, or which of two files a later one replaces would depend on evictions.
          await run("1", { container });
          expected[name] = expected[name]?.endsWith("*") ? `${text}*` : text;
        } else if (kind === "delete") {
          const listed = (await client.containers.files.list(container)).data;
          const file = listed.find(({ path }) => path === `/mnt/data/${name}`);
          if (file === undefined) continue;
          await client.containers.files.delete(file.id, { container_id: container });
          expected[name] = undefined;
        } else if (kind === "evict") services.containers.end(null, container);
      }
      expect(described(await run(DESCRIBE, { container }))).toEqual(expected);
      services.containers.end(null, container);
      expect(described(await run(DESCRIBE, { container }))).toEqual(expected);
    });
    await fc.assert(property, { seed: 19, numRuns: Number(process.env.TEST_RUNS ?? 12), endOnFailure: true });
  });
});
