import { execFileSync, spawnSync } from "node:child_process";

/** The process namespace ends whatever a client leaves running. */
const UNSHARE = ["--user", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"];
const ENVIRONMENT = { ...process.env, PATH: `${process.env.PATH}:/usr/sbin:/sbin` };

const isolated = (command, options) =>
  spawnSync("unshare", [...UNSHARE, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", ...command], {
    env: ENVIRONMENT,
    ...options,
  });

/** Why no namespace can be made here, if none can. */
export function namespaceFault() {
  const { status, error, stderr } = isolated(["true"], { encoding: "utf8" });
  return status === 0 ? undefined : (error?.message ?? stderr.trim());
}

/** Runs a command in a new network namespace that has only loopback, and gives its exit code. */
export const runIsolated = (command) => isolated(command, { stdio: "inherit" }).status ?? 1;

/** Guards against a start outside the namespace. Some kernels give every namespace tunnel devices, which stay down. */
export function assertOnlyLoopback() {
  const links = JSON.parse(execFileSync("ip", ["-json", "link", "show"], { encoding: "utf8" }));
  const names = links.filter(({ flags }) => flags.includes("UP")).map(({ ifname }) => ifname);
  if (names.join() !== "lo") throw new Error(`The interfaces here are ${names.join(", ")}. Use npm run check-clients.`);
}
