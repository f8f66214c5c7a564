/** Shapes from SearXNG's source, exa-js 2.28 and @tavily/core 0.7. */
import { expect, test } from "vitest";
import { browserWith, serve } from "./support.ts";

async function searched(search, query, status, body, options) {
  const { url, requests } = await serve((response) => response.writeHead(status).end(JSON.stringify(body)));
  const { output } = await browserWith({ search, searchUrl: url, searchKey: "secret" }, options).search(query);
  return { output, request: requests[0] };
}

test("Exa's complaint is read from its envelope too", async () => {
  const error = { type: "INVALID_REQUEST", message: "The query is too long", detail: { rule: "length" } };
  const { output } = await searched("exa", "q", 400, { error, requestId: "1" });
  expect(output).toBe("Error during search for `q`: HTTP 400 Bad Request. The query is too long.");
});

test("Tavily is told to keep to the allowed domains, and of no mode without them", async () => {
  const narrowed = await searched("tavily", "q", 200, { results: [] }, { allowedDomains: ["a.example"] });
  expect(narrowed.request.json).toMatchObject({ include_domains: ["a.example"], include_domains_mode: "restrict" });
  const open = await searched("tavily", "q", 200, { results: [] });
  expect(open.request.json).toEqual({ query: "q", max_results: 20, exclude_domains: [] });
});

test("SearXNG takes no word as a command after a character that only Python counts as a space", async () => {
  const { request } = await searched("searxng", "a\u001f!images\u0085:fr", 200, { results: [] });
  expect(request.parameters.q).toBe('a "!images" ":fr"');
});

test("SearXNG's limiter is explained", async () => {
  const { url } = await serve((response) => response.writeHead(429, { "retry-after": "99" }).end("Too Many Requests"));
  const { output } = await browserWith({ search: "searxng", searchUrl: url }).search("q");
  expect(output).toContain("pass_ip in SearXNG's limiter.toml");
});
