import { expect, test } from "vitest";
import { answers, serveScript } from "../../support/scripted.ts";
import { keyFor } from "../../support/store/keys.ts";

const PAGE = "https://app.example";

async function serveFor(cors) {
  const { server, services } = await serveScript([answers("ok")], { cors });
  const url = `${server.url}/v1/responses`;
  const asked = { "access-control-request-method": "POST", "access-control-request-headers": "authorization" };
  return {
    services,
    preflight: (origin) => fetch(url, { method: "OPTIONS", headers: { origin, ...asked } }),
    post: (headers) =>
      fetch(url, {
        method: "POST",
        body: '{"input":"Hi"}',
        headers: { origin: PAGE, "content-type": "application/json", ...headers },
      }),
  };
}
const seen = ({ status, headers }) => [status, headers.get("access-control-allow-origin")];

test("a listed origin passes its preflight without a key, and needs one for the request", async () => {
  const { services, preflight, post } = await serveFor([PAGE]);
  expect(seen(await post())).toEqual([403, PAGE]);
  const authorization = `Bearer ${await keyFor(services, "ada")}`;
  const allowed = await preflight(PAGE);
  expect([...seen(allowed), allowed.headers.get("access-control-allow-headers")]).toEqual([204, PAGE, "authorization"]);
  expect(seen(await preflight("https://other.example"))).toEqual([401, null]);
  expect([seen(await post()), seen(await post({ authorization }))]).toEqual([
    [401, PAGE],
    [200, PAGE],
  ]);
});

test("by default no origin is let in", async () => {
  expect(seen(await (await serveFor(undefined)).preflight(PAGE))).toEqual([403, null]);
});
