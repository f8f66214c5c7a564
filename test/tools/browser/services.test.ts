import { describe, expect, test } from "vitest";
import { browserWith, serve, toolWith } from "./support.ts";

const KEY = "secret-key-123";
const URLS = [
  "https://a.example/1",
  "https://b.example/2",
  "https://a.example/1",
  "javascript:f()",
  "folder://documents/a",
];
const results = (fields) => URLS.map((url) => ({ url, title: "It's", ...fields }));
const json = (response, status, body, headers = {}) => response.writeHead(status, headers).end(JSON.stringify(body));

/** The shapes of each service's documentation. */
const SERVICES = {
  searxng: {
    request: { method: "GET", path: "/root/search", parameters: { q: "a&b c", format: "json" } },
    narrowed: { parameters: { q: "q site:a.example" } },
    found: {
      query: "q",
      results: results({ content: "A & B", engine: "wikipedia" }),
      unresponsive_engines: [["bing", "timeout"]],
    },
    empty: { query: "q", results: [], unresponsive_engines: [] },
    refusals: [
      [403, "<h1>Forbidden</h1>", "HTTP 403 Forbidden. Add json to search.formats in SearXNG's settings.yml."],
    ],
  },
  brave: {
    request: {
      method: "GET",
      path: "/root/res/v1/web/search",
      headers: { "x-subscription-token": KEY, accept: "application/json" },
      parameters: { q: "a&b c", count: "20", text_decorations: "false" },
    },
    narrowed: { parameters: { q: "q site:a.example" } },
    found: { type: "search", web: { results: results({ title: "It&#x27;s", description: "A &amp; B" }) } },
    empty: { type: "search", query: { original: "q" } },
    refusals: [
      [
        422,
        { type: "ErrorResponse", error: { code: "SUBSCRIPTION_TOKEN_INVALID", detail: `${KEY} is invalid.` } },
        "HTTP 422 Unprocessable Entity. [key] is invalid. Check browser.searchKey.",
      ],
    ],
  },
  exa: {
    request: {
      method: "POST",
      path: "/root/search",
      headers: { "x-api-key": KEY, "content-type": "application/json" },
      json: { query: "a&b c", numResults: 20, contents: { highlights: { maxCharacters: 400 } } },
    },
    narrowed: { json: { query: "q", includeDomains: ["a.example"] } },
    found: { requestId: "1", results: results({ author: null, highlights: ["A &", "B"] }) },
    empty: { requestId: "1", results: [] },
    refusals: [
      [
        401,
        { error: `Bad key ${KEY}`, tag: "INVALID_API_KEY" },
        "HTTP 401 Unauthorized. Bad key [key]. Check browser.searchKey.",
      ],
      [402, { error: "No credits", tag: "NO_MORE_CREDITS" }, "No credits. The account's credit or limit is used up."],
    ],
  },
  tavily: {
    request: {
      method: "POST",
      path: "/root/search",
      headers: { authorization: `Bearer ${KEY}` },
      json: { query: "a&b c", max_results: 20 },
    },
    narrowed: { json: { query: "q", include_domains: ["a.example"], exclude_domains: ["c.example"] } },
    found: { query: "q", results: results({ content: "A & B", raw_content: null }), response_time: "1.2" },
    empty: { query: "q", results: [], response_time: 1.2 },
    refusals: [
      [401, { detail: { error: "Invalid key." } }, "HTTP 401 Unauthorized. Invalid key. Check browser.searchKey."],
      [
        432,
        { detail: { error: "Over the plan." } },
        "HTTP 432. Over the plan. The account's credit or limit is used up.",
      ],
    ],
  },
};

async function service(search, answer, more = {}, options = {}) {
  const server = await serve(answer);
  const settings = { search, searchUrl: `${server.url}/root/`, searchKey: `${KEY}\n`, allowAddresses: [], ...more };
  return { ...server, ...browserWith(settings, options), settings };
}

describe.each(Object.entries(SERVICES))("%s", (name, { request, narrowed, found, empty, refusals }) => {
  test("is asked as it documents, and gives each web result once", async () => {
    const { search, requests, settings } = await service(name, (response) => json(response, 200, found));
    const { output, sources } = await search("a&b c");
    expect(requests).toMatchObject([request]);
    expect(output).toMatch(/\nL4: {3}\* 【0†It's†a.example】 A & B\nL5: {3}\* 【1†It's†b.example】 A & B$/);
    expect(sources).toEqual(URLS.slice(0, 2).map((url) => ({ url, title: "It's", excerpt: "A & B" })));
    expect(await toolWith(settings).check()).toBe(`opens web pages; searches with ${name}`);
  });

  test("is told of the domain lists, and held to them", async () => {
    const answer = (response) => json(response, 200, found);
    const { search, requests } = await service(
      name,
      answer,
      { denyDomains: ["c.example"] },
      { allowedDomains: ["a.example"] },
    );
    expect((await search("q")).sources.map(({ url }) => url)).toEqual([URLS[0]]);
    expect(requests).toMatchObject([narrowed]);
  });

  test("may find nothing", async () => {
    const { search } = await service(name, (response) => json(response, 200, empty));
    expect(await search("q")).toMatchObject({
      output: expect.stringMatching(/L4: No results\.$/),
      failed: false,
      sources: [],
    });
  });

  test.each([
    ...refusals,
    [500, "", "HTTP 500 Internal Server Error."],
    [302, "", "HTTP 302 Found. Check browser.searchUrl."],
    [200, { other: 1 }, `The answer is not one that ${name} gives. Check browser.searchUrl.`],
  ])("explains a %i, without the key", async (status, body, message) => {
    const { search, requests, settings } = await service(name, (response) =>
      json(response, status, body, { location: "/" }),
    );
    expect(await search("q")).toMatchObject({ output: expect.stringContaining(message), failed: true });
    expect(requests).toHaveLength(1);
    await expect(toolWith(settings).check()).rejects.toThrow(message);
  });

  test("is asked again after a short rate limit, twice at most, and not after a long one", async () => {
    const waits = ["0", undefined, "0", "0", "0", "3600"];
    const { search, requests } = await service(name, (response) => {
      const wait = waits.shift();
      json(response, wait ? 429 : 200, wait ? {} : found, wait && { "retry-after": wait });
    });
    expect([(await search("q")).failed, requests.length]).toEqual([false, 2]);
    expect([(await search("q")).failed, requests.length]).toEqual([true, 5]);
    expect((await search("q")).output).toContain("HTTP 429 Too Many Requests. Try again in 3600 s.");
    expect(requests).toHaveLength(6);
  });
});

test.each([
  ["1, 15000", "0, 900", 3, "Requests."],
  ["50, 0", "0, 0", 3, "Requests."],
  ["1, 15000", "1, 0", 1, "Try again in 1419704 s."],
])(
  "of Brave's limits %s with %s left, the one that is used up sets the wait",
  async (limit, remaining, count, ending) => {
    const headers = {
      "x-ratelimit-limit": limit,
      "x-ratelimit-remaining": remaining,
      "x-ratelimit-reset": "0, 1419704",
    };
    const { search, requests } = await service("brave", (response) => json(response, 429, {}, headers));
    expect((await search("q")).output.slice(-ending.length)).toBe(ending);
    expect(requests).toHaveLength(count);
  },
);

test("a query is cut to the 50 words and 400 characters that Brave takes", async () => {
  const { search, requests } = await service("brave", (response) => json(response, 200, SERVICES.brave.empty));
  await search("ab ".repeat(60));
  await search("x".repeat(500));
  expect(requests.map(({ parameters }) => parameters.q.length)).toEqual([149, 400]);
});

test("SearXNG takes no word as a command, and its engines' failure is not an empty result", async () => {
  const body = { results: [], unresponsive_engines: [["google", "CAPTCHA"]] };
  const { search, requests } = await service("searxng", (response) => json(response, 200, body));
  expect((await search("css !important :fr a!")).output).toContain("these engines failed: google (CAPTCHA).");
  expect(requests[0].parameters.q).toBe('css "!important" ":fr" a!');
  expect(JSON.stringify(requests)).not.toContain(KEY);
});

test("a service that hangs, or hangs up, is an error that names no address", async () => {
  const hanging = await service("exa", () => {}, { timeoutSeconds: 0.1 });
  expect((await hanging.search("q")).output).toBe(
    "Error during search for `q`: It took more than 0.1 s (browser.timeoutSeconds).",
  );
  const { search } = await service("exa", (response) => response.destroy());
  expect((await search("q")).output).toMatch(
    /`: The connection was closed early. Check the network and browser.searchUrl.$/,
  );
});
