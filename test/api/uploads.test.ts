import { expect, test } from "vitest";
import { serveScript } from "../support/scripted.ts";

const DAY_SECONDS = 86_400;
const purpose = "user_data";

test("an upload keeps its name and its bytes, and expires when its sender or the server says, whichever is first", async () => {
  const { client, anthropic } = await serveScript([]);
  const bytes = Buffer.from(Array.from({ length: 300_000 }, (_, at) => "\r\n-\xff"[at % 4].charCodeAt(0)));
  const file = new File([bytes], 'naïve "🦦" 100%.bin');
  const upload = (seconds) => client.files.create({ file, purpose, expires_after: { anchor: "created_at", seconds } });

  const brief = await upload(3600);
  expect([brief.filename, brief.expires_at - brief.created_at]).toEqual([file.name, 3600]);
  expect(bytes.equals(Buffer.from(await (await client.files.content(brief.id)).arrayBuffer()))).toBe(true);
  const long = await upload(90 * DAY_SECONDS);
  expect(long.expires_at - long.created_at).toBe(30 * DAY_SECONDS);
  await expect(upload(-1)).rejects.toMatchObject({ status: 400 });
  const { created_at, expires_at } = await anthropic.files.upload({ file, expires_in_seconds: 7200 });
  expect(Date.parse(expires_at) - Date.parse(created_at)).toBe(7_200_000);
});

test("a list that asks for some files has no others", async () => {
  const { anthropic } = await serveScript([]);
  const upload = async () => (await anthropic.files.upload({ file: new File([], "empty") })).id;
  const [wanted] = [await upload(), await upload()];
  expect((await anthropic.files.list({ ids: [wanted, "file_gone"] })).data.map(({ id }) => id)).toEqual([wanted]);
});

test("before_id gives the page that ends at that file, whether or not it is still there", async () => {
  const { server, anthropic } = await serveScript([]);
  const upload = async () => (await anthropic.files.upload({ file: new File([], "empty") })).id;
  const ids = (await Promise.all(Array.from({ length: 5 }, upload))).sort();
  const idOf = Object.fromEntries(ids.map((id, at) => ["abcde"[at], id]));
  const page = async (query) => {
    const { data, has_more } = await (await fetch(`${server.url}/v1/files?${new URLSearchParams(query)}`)).json();
    return [data.map(({ id }) => "abcde"[ids.indexOf(id)]).join(""), has_more];
  };
  await anthropic.files.delete(idOf.a);
  expect(await page({ before_id: idOf.a, limit: 3 })).toEqual(["dcb", true]);
  expect(await page({ before_id: idOf.d, limit: 3 })).toEqual(["e", false]);
  expect(await page({ before_id: idOf.e, limit: 2, order: "asc" })).toEqual(["cd", true]);
  expect(await page({ before_id: idOf.a, after_id: idOf.e, limit: 2 })).toEqual(["dc", true]);
});

test("a form that is cut short anywhere, or is no form, is refused and stores nothing", async () => {
  const { server, client } = await serveScript([]);
  const part = (names, text) => `--b\r\nContent-Disposition: form-data; ${names}\r\n\r\n${text}\r\n`;
  const form = `${part('name="purpose"', "vision")}${part('name="file"; filename="a"', "otter")}--b--`;
  const statusOf = async (body, type = "multipart/form-data; boundary=b") =>
    (await fetch(`${server.url}/v1/files`, { method: "POST", headers: { "content-type": type }, body })).status;

  const cuts = Array.from({ length: form.length }, (_, end) => form.slice(0, end));
  const statuses = await Promise.all(cuts.map((cut) => statusOf(cut)));
  expect(cuts.filter((_, at) => statuses[at] !== 400)).toEqual([]);
  for (const type of ["application/json", "multipart/form-data", "application/x-www-form-urlencoded"])
    expect(await statusOf("file=a", type), type).toBe(400);
  expect(await statusOf(form)).toBe(200);
  expect((await client.files.list()).data).toMatchObject([{ filename: "a", purpose: "vision", bytes: 5 }]);
});

test("a part that is sent as base64 is stored as its bytes", async () => {
  const { server, client } = await serveScript([]);
  const head = 'Content-Disposition: form-data; name="file"; filename="a"\r\nContent-Transfer-Encoding: Base64';
  const headers = { "content-type": "multipart/form-data; boundary=b" };
  const body = `--b\r\n${head}\r\n\r\naGVs\r\nbG8=\r\n--b--\r\n`;
  const { id } = await (await fetch(`${server.url}/v1/files`, { method: "POST", headers, body })).json();
  expect(await (await client.files.content(id)).text()).toBe("hello");
});
