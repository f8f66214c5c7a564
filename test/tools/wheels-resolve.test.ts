import { expect, test } from "vitest";
import { fitsTags, parseWheelName } from "../../tools/wheels/compatibility.ts";
import { PackageIndex } from "../../tools/wheels/package-index.ts";
import { evaluateMarker, parseRequirement } from "../../tools/wheels/requirement.ts";
import { resolveWheels } from "../../tools/wheels/resolve.ts";
import { makeWheel, serveWheels } from "../support/servers/wheels.ts";

const MARKERS = { python_version: "3.11", sys_platform: "linux", platform_machine: "x86_64" };
const NATIVE = { version: "3.11.2", binary: { abi: "cp311", machine: "x86_64", glibc: "2.31" }, markers: MARKERS };

test.each([
  ["py2.py3-none-any", true, true],
  ["py2-none-any", false, false],
  ["py312-none-any", false, true],
  ["py3-none-manylinux1_x86_64", true, false],
  ["cp311-cp311-manylinux_2_17_x86_64.manylinux2014_x86_64", true, false],
  ["cp38-abi3-manylinux_2_28_x86_64", true, false],
  ["cp312-abi3-manylinux_2_28_x86_64", false, false],
  ["cp310-cp310-manylinux_2_28_x86_64", false, false],
  ["cp311-cp311-manylinux_2_34_x86_64", false, false],
  ["cp311-cp311-manylinux_2_28_aarch64", false, false],
  ["cp311-cp311-musllinux_1_2_x86_64", false, false],
  ["cp314-cp314-pyemscripten_2026_0_wasm32", false, false],
])("a wheel for %s fits CPython 3.11: %s, and pyodide: %s", (tags, ...expected) => {
  const wheel = parseWheelName(`a-1.0-${tags}.whl`);
  expect([NATIVE, { version: "3.14.2" }].map((interpreter) => fitsTags(wheel, interpreter))).toEqual(expected);
});

test.each([
  ['python_version < "3.9"', false],
  ["'3.9' <= python_version", true],
  ['sys_platform == "win32" and python_version > "3" or extra == "Fast_IO"', true],
  ['sys_platform == "win32" and (python_version > "3" or extra == "fast-io")', false],
  ['platform_machine not in "arm64 aarch64" and sys_platform!="darwin"', true],
  ['extra == "test"', false],
])("with the extra fast-io, %s is %s", (marker, expected) => {
  expect(evaluateMarker(marker, MARKERS, "fast-io")).toBe(expected);
});

test("a requirement is read as pip reads it, and an address is refused", () => {
  expect(parseRequirement("Sea_Otter[Fur, b] (>= 1.0, <2)")).toEqual({
    name: "sea-otter",
    extras: ["fur", "b"],
    specifier: ">=1.0,<2",
  });
  for (const text of ["a @ https://a.test/a.zip", "../a", "a=1", ""])
    expect(() => parseRequirement(text)).toThrow("is not a package's name");
});

const pure = (release, requires, attributes) => ({
  ...makeWheel(`${release}-py3-none-any.whl`, {}, requires),
  attributes,
});
const INDEX = [
  pure("plain-1.9"),
  pure("plain-1.10"),
  pure("plain-1.11", [], "data-yanked"),
  pure("plain-1.12", [], 'data-requires-python="&gt;=3.12"'),
  pure("plain-2.0rc1"),
  makeWheel("plain-3.0-cp311-cp311-win_amd64.whl", {}),
  pure("top-1.0", [
    "plain",
    'middle; extra == "more"',
    'absent; sys_platform == "win32"',
    'b @ https://b.test ; extra == "dev"',
  ]),
  pure("middle-1.0", ["plain<1.10", "top"]),
  pure("science-1.0", ["numpy>=1.20"]),
  pure("science-2.0", ["numpy>=2"]),
  pure("numpy-2.1"),
];

async function resolve(wanted, present = {}, preferred = []) {
  const server = await serveWheels(INDEX);
  const wheels = await resolveWheels(wanted.map(parseRequirement), {
    interpreter: NATIVE,
    present: new Map(Object.entries(present).map(([name, version]) => [name, { version, isHeld: name === "numpy" }])),
    preferred,
    openIndex: () => new PackageIndex(server),
    readMetadata: async (wheel) =>
      [...preferred, ...INDEX].find(({ filename }) => filename === wheel.filename).metadata,
  });
  return wheels.map(({ filename }) => filename.replace("-py3-none-any.whl", ""));
}

test.each([
  ["the newest that is final, fits and is not withdrawn", ["plain"], {}, ["plain-1.10"]],
  ["a candidate release where nothing else will do", ["plain>1.12"], {}, ["plain-2.0rc1"]],
  ["what it needs on this platform", ["top"], {}, ["top-1.0", "plain-1.10"]],
  ["an older one once a later package asks for it", ["top[more]"], {}, ["top-1.0", "plain-1.9", "middle-1.0"]],
  ["nothing that is present", ["top"], { plain: "1.0" }, ["top-1.0"]],
  ["a replacement for one that does not do", ["middle"], { plain: "1.10" }, ["middle-1.0", "plain-1.9", "top-1.0"]],
  ["a release that agrees with the numpy that is there", ["science"], { numpy: "1.24.2" }, ["science-1.0"]],
  ["another numpy where the user names it", ["science", "numpy"], { numpy: "1.24.2" }, ["science-2.0", "numpy-2.1"]],
])("it takes %s", async (_, wanted, present, expected) => {
  expect(await resolve(wanted, present)).toEqual(expected);
});

test.each([
  [["science==2.0"], 'science 2.0 needs numpy>=2, and the sandbox has 1.24.2. To replace that, add "numpy>=2" too.'],
  [["plain==1.10", "middle"], /no wheel for plain==1.10,<1.10.* that fits Python 3.11.2/],
  [["plain==3.0"], "There is no wheel for plain==3.0 that fits Python 3.11.2."],
])("%j cannot be met, and the cause is named", async (wanted, problem) => {
  await expect(resolve(wanted, { numpy: "1.24.2" })).rejects.toThrow(problem);
});

test("the user's own file is not exchanged for the index's release of that version", async () => {
  const own = pure("plain-1.10", ["numpy>=2"]);
  await expect(resolve(["plain==1.10"], { numpy: "1.24.2" }, [own])).rejects.toThrow("plain 1.10 needs numpy>=2");
});
