/** Builds the stand-in libraries against NVIDIA's own headers. Needs gcc and nm. */
import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { NVIDIA_WHEELS } from "../../../src/engine/onnx/devices/cuda-wheels.ts";
import { installWheel } from "../../../tools/wheels/install.ts";

const HEADER_WHEELS = [
  NVIDIA_WHEELS.find(({ libraries }) => libraries.includes("libcudart.so.13")),
  {
    filename: "nvidia_cuda_crt-13.0.88-py3-none-manylinux2014_x86_64.manylinux_2_17_x86_64.whl",
    sha256: "2c8043c7c9e02492716426e9919fc78d2c5b3b2a7a768a88e952676b08aa55a4",
  },
];
const INCLUDE = "nvidia/cu13/include/";

const DRIVER = "libcuda.so.1";
const SOURCES = {
  [DRIVER]: ["driver.c", "gpu.c"],
  "libcudart.so.13": ["runtime.c", "properties.c", "logits.c"],
  "libcublasLt.so.13": ["blas.c"],
  "libcublas.so.13": ["blas.c"],
  "libcurand.so.10": [],
};

/** Returns the compiler's flags for them. */
async function fetchHeaders(downloads) {
  const place = (path) => (path.startsWith(INCLUDE) ? path.slice(INCLUDE.length) : undefined);
  const flags = [];
  for (const wheel of HEADER_WHEELS) {
    const folder = join(downloads, basename(wheel.filename, ".whl"));
    await installWheel(wheel, folder, { place });
    flags.push("-isystem", folder);
  }
  return flags;
}

/** A function for each that the provider takes from `library`, which succeeds. They are weak, so our sources' prevail. */
function stubsFor(library, imports) {
  const names = imports.filter((symbol) => symbol.endsWith(`@${library}`)).map((symbol) => symbol.split("@")[0]);
  return names.map((name) => `__attribute__((weak)) int ${name}(void) { return 0; }\n`).join("");
}

/** Puts a library of each name in `output`. */
export async function buildStandIns(providerPath, downloads, output) {
  const headers = await fetchHeaders(downloads);
  const imports = execFileSync("nm", ["-D", "--undefined-only", providerPath], { encoding: "utf8" }).split(/\s+/);
  mkdirSync(output, { recursive: true });
  for (const [library, sources] of Object.entries(SOURCES)) {
    writeFileSync(join(output, "stubs.c"), stubsFor(library, imports));
    // The provider asks for each symbol in a version that is named after its library.
    writeFileSync(join(output, "versions.map"), `${library} { global: *; };`);
    const flags = [
      "-shared",
      "-fPIC",
      "-O1",
      "-Wall",
      "-Werror",
      `-Wl,-soname,${library},--version-script=versions.map`,
    ];
    const inputs = [...sources.map((name) => join(import.meta.dirname, name)), "stubs.c"];
    if (library !== DRIVER) inputs.push(DRIVER);
    execFileSync("gcc", [...flags, ...headers, ...inputs, "-o", library], { cwd: output, stdio: "inherit" });
  }
}
