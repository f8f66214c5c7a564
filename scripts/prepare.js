// npm runs this before it packs the package or installs it from git. It is JavaScript since nothing is compiled yet.
import { existsSync, rmSync } from "node:fs";

// Before npm 12, the `npm install` that should fill the temporary clone inherits --global. It links the clone into the
// folder that the outer install is still writing to, and installing the dependencies from here would not undo that.
const GLOBAL_FROM_GIT = `npm 11 and older cannot build a package for a global install from git. With the same URL, run:

  npm pack URL
  npm install --global --ignore-scripts ./harmony-runtime-${process.env.npm_package_version}.tgz

If it was installed globally before, npm has just removed it.
With npm 12 or later, this works: npm install --global --allow-git=root URL`;

const IN_A_CLONE = "harmony-runtime cannot be built, since its dependencies are not installed. Run `npm ci` first.";

if (!existsSync("node_modules/typescript")) {
  // npm's temporary clones have that name.
  console.error(process.cwd().includes("git-clone") ? GLOBAL_FROM_GIT : IN_A_CLONE);
  process.exit(1);
}

// The compiler never removes what it made from a source that has since gone.
rmSync("dist", { recursive: true, force: true });
