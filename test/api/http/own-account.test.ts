import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { asPlatform } from "../../support/platform.ts";
import { answers, serveScript } from "../../support/scripted.ts";
import { as, keyFor } from "../../support/store/keys.ts";

const NOBODY = 65_534;
const canSwitch = process.platform === "linux" && process.geteuid() === 0 && existsSync("/bin/bash");

/** The status that another account gets. Bash makes the request, since that account may not be able to run this Node. */
async function statusFor({ url }, line, headers = "", body = "") {
  const { port } = new URL(url);
  const request = `${line} HTTP/1.1\r\nHost: 127.0.0.1\r\n${headers}Content-Type: application/json\r\nContent-Length: ${body.length}\r\n\r\n${body}`;
  const script = `exec 3<>/dev/tcp/127.0.0.1/${port}; printf %s "$0" >&3; read -r _ status _ <&3; echo $status`;
  return Number((await promisify(execFile)("/bin/bash", ["-c", script, request], { uid: NOBODY, cwd: "/" })).stdout);
}

test.runIf(canSwitch)(
  "without keys, another account is served, but cannot list or erase (needs root on Linux)",
  async () => {
    const { server, services } = await serveScript([answers("ok")]);
    expect(await statusFor(server, "POST /v1/responses", "", '{"input":"Hi"}')).toBe(200);
    for (const line of [
      "GET /v1/responses",
      "GET /V1/Runs/",
      "GET /v1/files",
      "GET /v1/containers",
      "DELETE /v1/storage",
    ])
      expect([line, await statusFor(server, line)]).toEqual([line, 403]);
    expect((await fetch(`${server.url}/v1/responses`)).status).toBe(200);
    const authorization = `Authorization: Bearer ${await keyFor(services, "ada")}\r\n`;
    expect(await statusFor(server, "GET /v1/responses", authorization)).toBe(200);
  },
);

test("off Linux, listing and erasing need the owner's secret, which is worth nothing once there are keys", async () => {
  const { server, services, ask } = await serveScript([answers("ok")]);
  asPlatform("darwin");
  const secret = await server.ownerSecret();
  const statuses = (method, path) =>
    Promise.all(
      [{}, as("unused"), as(secret)].map(async (sent) => (await fetch(server.url + path, { method, ...sent })).status),
    );
  expect((await ask()).output_text).toBe("ok");
  expect(await statuses("GET", "/v1/responses")).toEqual([403, 403, 200]);
  expect(await statuses("DELETE", "/v1/storage")).toEqual([403, 403, 200]);
  await keyFor(services, "ada");
  expect([await statuses("GET", "/v1/responses"), await server.ownerSecret()]).toEqual([[401, 401, 401], undefined]);
});
