// npm runs this before it packs the package or installs it from git. It is JavaScript since nothing is compiled yet.
import { existsSync, rmSync } from "node:fs";

// For a global install from git, npm fetches none of the clone's dependencies, and links to a clone that it then deletes.
if (!existsSync("node_modules/typescript")) {
  console.error(
    "harmony-runtime cannot be built, since its dependencies are not installed. In a clone, run `npm ci` first.\n" +
      "To install it globally from git, run `npm pack URL`, then `npm install -g --ignore-scripts` on that tarball.",
  );
  process.exit(1);
}

// The compiler never removes what it made from a source that has since gone.
rmSync("dist", { recursive: true, force: true });
