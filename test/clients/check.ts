/** `npm run check-clients [NAME...]`: real clients against the server, where none can reach anything else. */
import { fileURLToPath } from "node:url";
import { chooseClients } from "./clients.ts";
import { namespaceFault, runIsolated } from "./namespace.ts";

const fault = namespaceFault();
if (fault !== undefined) {
  console.error(`The clients were not run, because no network namespace could be made: ${fault}`);
  console.error("This check needs Linux with user namespaces allowed, unshare (util-linux) and ip (iproute2).");
  process.exit(2);
}

const names = process.argv.slice(2);
for (const client of chooseClients(names)) client.install();
const inside = fileURLToPath(new URL("inside.ts", import.meta.url));
process.exitCode = runIsolated([process.execPath, "--import", import.meta.resolve("tsx"), inside, ...names]);
