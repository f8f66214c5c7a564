import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { libraryPath } from "../../src/engine/onnx/c-api.ts";
import { packagePath } from "../../src/package-path.ts";
import { temporaryFolder } from "../support/files.ts";

const UTILITIES = packagePath("node_modules/onnxruntime-node/script/install-utils.js");
const PRINT_INSTEAD_OF_DOWNLOADING = `
  require(${JSON.stringify(UTILITIES)}).installPackages = (_packages, files) => {
    for (const { filepath } of files) console.log(filepath);
  };`;

// It goes through npm, because the installer does nothing under npm's variables unless it understands its flag.
test.runIf(process.platform === "linux" && process.arch === "x64")(
  "npm run install-cuda asks for the provider, to be put beside the library",
  () => {
    const stub = join(temporaryFolder(), "stub.cjs");
    writeFileSync(stub, PRINT_INSTEAD_OF_DOWNLOADING);
    const inherited = Object.entries(process.env).filter(([name]) => !/^npm_|onnxruntime_node_install/i.test(name));
    const printed = execFileSync("npm", ["run", "--silent", "--no-update-notifier", "install-cuda"], {
      cwd: packagePath("."),
      env: { ...Object.fromEntries(inherited), NODE_OPTIONS: `--require ${JSON.stringify(stub)}` },
      encoding: "utf8",
    });
    expect(printed.split("\n")).toContain(join(dirname(libraryPath()), "libonnxruntime_providers_cuda.so"));
  },
);
