import { fork } from "node:child_process";
import { RuntimeError } from "../../errors.ts";
import { packagePath } from "../../package-path.ts";
import type { StoreSettings } from "../../store/open.ts";
import type { AuditJob, AuditReply, AuditResults } from "./child.ts";

/** Runs the job in a process of its own, which `signal` kills. It settles once that process has gone. */
export async function runAuditJob<Job extends AuditJob>(
  { dataDir, databaseUrl, postgres }: StoreSettings,
  job: Job,
  signal: AbortSignal,
): Promise<AuditResults[Job["kind"]]> {
  const reply = await new Promise<AuditReply>((resolve) => {
    let reply: AuditReply = { failure: { code: "unavailable", problem: "The audit was stopped before its end." } };
    const child = fork(packagePath("dist/src/audit/jobs/child.js"), {
      execArgv: [],
      serialization: "advanced",
      stdio: ["ignore", "ignore", "inherit", "ipc"],
      signal,
    });
    child.once("message", (sent: AuditReply) => {
      reply = sent;
      child.kill();
    });
    // A failure to start, or an abort, is followed by "close" too.
    child.on("error", () => undefined).once("close", () => resolve(reply));
    // The URL may hold a password, so it is not an argument.
    if (child.connected) child.send({ settings: { dataDir, databaseUrl, postgres }, job });
  });
  if ("failure" in reply) throw new RuntimeError(reply.failure);
  return reply.value as AuditResults[Job["kind"]];
}
