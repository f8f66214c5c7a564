/** `npm run check-clients`: the real Codex and Claude Code against the server, where neither can reach anything else. */
import { fileURLToPath } from "node:url";
import { CLIENTS } from "./command-lines.ts";
import { installed } from "./install.ts";
import { namespaceFault, runIsolated } from "./namespace.ts";

const fault = namespaceFault();
if (fault !== undefined) {
  console.error(`The clients were not run, because no network namespace could be made: ${fault}`);
  console.error("This check needs Linux with user namespaces allowed, unshare (util-linux) and ip (iproute2).");
  process.exit(2);
}

const folder = installed(CLIENTS.map((client) => client.npmPackage));
const inside = fileURLToPath(new URL("inside.ts", import.meta.url));
process.exitCode = runIsolated([process.execPath, "--import", import.meta.resolve("tsx"), inside, folder]);
