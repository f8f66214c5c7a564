import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { oneLine } from "../support/cli.ts";
import { ledgerOf } from "../support/store/ledger.ts";
import { chatRound, round, UNPRICED, workedRun } from "../support/store/rounds.ts";

const at = (time) => ({ ended_at: `2030-05-${time}.000Z` });
/** 200 input, 64 cached, 35 output, 15 reasoning, $0.0000231. Its first round: 80, 64, 25, 15, $0.0000111. */
const worked = (run_id, time, more) => workedRun({ run_id, ...at(time), ...more });
/** 1000 input and 100 output, $0.000105. */
const plain = (run_id, time, more) => round({ run_id, input_tokens: 1000, output_tokens: 100, ...at(time), ...more });

async function reconciler(rounds) {
  const ledger = await ledgerOf(rounds.flat());
  const saved = (content) => {
    const path = join(ledger.dataDir, "usage");
    writeFileSync(path, typeof content === "string" ? content : JSON.stringify(content, null, 2));
    return path;
  };
  const json = (content, ...args) => ledger.json("audit", "reconcile", saved(content), ...args);
  return { ledger, json, run: (content, ...args) => ledger.runtime("audit", "reconcile", saved(content), ...args) };
}

const brief = ({ differences }) => differences.map(({ kind, id, causes }) => [kind, id, ...causes]);
const HEADER = "id,input_tokens,cached_tokens,output_tokens,reasoning_tokens,cost";

describe("rows with our ids", () => {
  test("each usual mistake is named where it gives the file's figures exactly, and nowhere else", async () => {
    const cases = [
      ["80,64,25,15,0.0000111", "first_round_only"],
      ["120,0,10,0,0.000012", "last_round_only"],
      ["264,64,35,15,0.0000279", "cache_counted_twice"], // 64 more at $0.075 a million
      ["200,64,35,15,0.0000279", "cache_counted_twice"],
      ["136,0,35,15,0.0000207", "cache_left_out"],
      ["200,0,35,15,0.0000255", "cache_ignored"],
      ["200,168,35,15,0.0000192", "other_cache_rule"],
      ["200,64,20,15,0.0000186", "reasoning_left_out"], // 15 fewer at $0.30
      ["200,64,50,15,0.0000276", "reasoning_added_twice"],
      ["144,64,10,0,0.0000114", "first_round_only", "cache_counted_twice", "reasoning_left_out"],
      ["200,64,35,15,0.0000232", "other_prices"],
      ["200,64,50,15,0.0000999", "reasoning_added_twice", "other_prices"],
      ["201,64,35,15,0.0000231"],
      ["80,64,35,15,0.0000231"],
    ];
    const { json } = await reconciler([
      ...cases.map((_, index) => worked(`r${index}`, `06T07:00:${10 + index}`)),
      worked("ok", "06T08:00:00"),
    ]);
    const result = await json(
      [HEADER, ...cases.map(([row], index) => `r${index},${row}`), "ok,200,64,35,15,0.0000231"].join("\n"),
    );

    expect(brief(result)).toEqual(cases.map(([, ...causes], index) => ["differs", `r${index}`, ...causes]));
    expect(result).toMatchObject({ ok: false, agreeing: 1 });
    expect(result.differences[0]).toMatchObject({
      places: ["line 2"],
      fields: ["input_tokens", "output_tokens", "cost_pico_usd"],
      file: { input_tokens: 80, cost_pico_usd: "11100000" },
      ledger: { input_tokens: 200, cost_pico_usd: "23100000" },
    });
  });

  test("what is on one side only is a difference, within the days that the file covers", async () => {
    const { json, run } = await reconciler([
      ...[plain("resp_old", "01T07:00:00"), plain("resp_a", "06T07:00:00"), plain("resp_lost", "06T09:00:00")],
      plain("resp_gone", "06T23:00:00", { outcome: "cancelled" }),
    ]);
    const file = `id,time,input,output\n${"resp_a,2030-05-06 07:00:00,1000,100\n".repeat(2)}resp_x,2030-05-06 09:00:01,1000,100`;

    expect(brief(await json(file))).toEqual([
      ["differs", "resp_a", "listed_twice"],
      ["only_in_ledger", "resp_lost"],
      ["only_in_file", "resp_x"],
      ["only_in_ledger", "resp_gone", "hang_ups_missing"],
    ]);
    expect((await json(file, "--since", "2030-05")).differences[0].id).toBe("resp_old");
    const { code, stdout } = await run(file);
    expect(code).toBe(1);
    expect(stdout).toContain("resp_a (line 2, line 3) differs: listed more than once\n  input: file 2000, ledger 1000");
    expect(stdout).toMatch(/Outside the period: 1 round.*FAILED: 4 differences; 0 runs agree/s);
  });

  test("the flags narrow both sides", async () => {
    const { json } = await reconciler([
      plain("a", "06T07:00:00"),
      plain("b", "06T08:00:00", { key: "bob" }),
      plain("c", "07T08:00:00"),
    ]);
    const result = await json("id,input\na,1000\nb,1\nc,1", "--key", "none", "--until", "2030-05-06");
    expect(result).toMatchObject({ ok: true, agreeing: 1, rows_left_out: 2 });
  });

  test.each(["jsonl", "csv"])("our own %s export agrees, also when it ends in the middle of a run", async (format) => {
    const [first, second] = worked("late", "06T23:59:59");
    const { ledger, run } = await reconciler([
      ...[worked("a", "06T07:00:00"), plain("b", "06T08:00:00", UNPRICED)],
      [first, { ...second, ...at("07T00:00:01") }],
    ]);
    const { stdout } = await ledger.runtime("audit", "export", "--format", format, "--until", "2030-05-06");
    expect(await run(stdout)).toMatchObject({ code: 0, stdout: expect.stringContaining("OK: 3 runs agree.") });
  });

  test("one log may hold the replies of three APIs, and LiteLLM's rows", async () => {
    const { json } = await reconciler(["a", "b", "c", "d"].map((id) => worked(id, "06T07:00:00")));
    const chat = { prompt_tokens: 200, completion_tokens: 35, prompt_tokens_details: { cached_tokens: 64 } };
    const rows = [
      {
        id: "a",
        output: [{ id: "x" }],
        usage: { input_tokens: 200, input_tokens_details: { cached_tokens: 64 }, output_tokens: 35 },
      },
      { id: "b", usage: { ...chat, total_tokens: 235 } },
      { id: "c", usage: { input_tokens: 136, cache_read_input_tokens: 64, output_tokens: 35 } },
      {
        request_id: "d",
        prompt_tokens: 200,
        completion_tokens: 35,
        metadata: { usage_object: { ...chat, cache_read_input_tokens: 64 } },
      },
    ];
    for (const file of [rows, { data: rows }, rows.map((row) => JSON.stringify(row)).join("\r\n")])
      expect(await json(file)).toMatchObject({ ok: true, agreeing: 4, total: { file: { input_tokens: 800 } } });
  });

  test("cost may differ by the file's rounding and no more, and unpriced is not free", async () => {
    const { json } = await reconciler([
      worked("a", "06T07:00:00"),
      plain("b", "06T08:00:00"),
      plain("c", "07T08:00:00", UNPRICED),
    ]);
    const ids = async (file) => (await json(file)).differences.map(({ id }) => id);
    expect(await ids("id,cost\na,0.00002\nb,0.00011")).toEqual([]);
    expect(await ids("id,cost\na,0.00002\nb,0.000105")).toEqual(["a"]);
    expect(
      await ids([
        { id: "a", spend: 2.3100000000000002e-5 },
        { id: "b", spend: 0.000105000001 },
      ]),
    ).toEqual(["b"]);
    expect(await ids("id,spend\na,0.0\nb,0.0")).toEqual(["a", "b"]);
    expect(brief(await json("id,cost\nc,0"))).toEqual([["differs", "c", "unpriced"]]);
  });

  test("the file's text cannot drive the terminal or forge a line", async () => {
    const { run } = await reconciler([]);
    const { stdout } = await run([{ id: "\u001b[2J\nOK: fine", input_tokens: 1 }]);
    expect(stdout).toContain("␛[2J OK: fine (record 1) is only in the file");
  });
});

describe("rows without our ids", () => {
  const OPENROUTER = "generation_id,created_at,tokens_prompt,tokens_completion,model_permaslug";
  const file = (...rows) =>
    [OPENROUTER, ...rows.map((row, index) => `gen-${index},2030-05-06 ${row},openai/gpt-oss-20b`)].join("\n");

  test("are paired by counts and time, so that the run which is missing is the one named", async () => {
    const { json } = await reconciler([
      ...[plain("a", "06T07:00:00"), plain("b", "06T07:00:10", { outcome: "cancelled" }), plain("c", "06T07:00:20")],
      ...[worked("d", "06T08:00:00"), worked("e", "06T09:00:00"), plain("f", "06T10:00:00")],
    ]);
    const result = await json(
      file(
        "07:00:20.3,1000,100",
        "07:00:00.3,1000,100",
        "08:00:30,200,50",
        "09:00:01,80,25",
        "10:00:00,1000,7",
        "11:00:00,1000,100",
      ),
    );
    expect(brief(result)).toEqual([
      ["only_in_ledger", "b", "hang_ups_missing"],
      ["differs", "d", "reasoning_added_twice"],
      ["differs", "e", "first_round_only"],
      ["differs", "f"],
      ["only_in_file", "gen-5"],
    ]);
  });

  test("may each be a round, as a provider behind this server sees them, and in another zone", async () => {
    const { json } = await reconciler([worked("a", "06T07:00:00")]);
    const rows = file("09:00:01,80,25", "09:00:02,120,10");
    expect(await json(rows, "--timezone", "Europe/Paris")).toMatchObject({ ok: true, rows_paired_by_counts: 2 });
    expect((await json(rows)).differences).toHaveLength(3);
  });
});

describe("totals", () => {
  const ROUNDS = [
    ...[plain("old", "01T07:00:00"), worked("a", "06T07:00:00"), plain("b", "06T08:00:00", { outcome: "cancelled" })],
    ...[plain("c", "07T07:00:00", { model: "gpt-oss-120b" }), worked("d", "08T07:00:00")],
  ];
  const day = (number) => Date.UTC(2030, 4, number) / 1000;

  test("OpenAI's pages are compared bucket by bucket, the empty ones too", async () => {
    const { json } = await reconciler(ROUNDS);
    const bucket = (number, ...results) => ({
      object: "bucket",
      start_time: day(number),
      end_time: day(number + 1),
      results,
    });
    const usage = { input_tokens: 200, input_cached_tokens: 64, output_tokens: 35, num_model_requests: 1, model: null };
    const result = await json({ data: [bucket(6, usage), bucket(7), bucket(8, usage)], has_more: true });

    expect(result).toMatchObject({ per: "period", agreeing: 1, rounds_left_out: 1, has_more: true });
    expect(result.differences).toMatchObject([
      { kind: "differs", start: "2030-05-06T00:00:00.000Z", causes: ["hang_ups_missing"] },
      { kind: "only_in_ledger", start: "2030-05-07T00:00:00.000Z", ledger: { input_tokens: 1000 }, causes: [] },
    ]);
  });

  test("OpenAI's, Anthropic's and OpenRouter's exports of the same day agree", async () => {
    const { json } = await reconciler(ROUNDS);
    const openRouter = { date: "2030-05-06", model: "openai/gpt-oss-20b", usage: 0.0001281, byok_usage_inference: 0 };
    const files = [
      `start_time,end_time,num_model_requests,model,input_tokens,output_tokens,input_cached_tokens,input_uncached_tokens
${day(5)},${day(6)},,,,,,\n${day(6)},${day(7)},2.0,gpt-oss-20b,1200.0,135.0,64.0,1136.0`,
      `usage_date_utc,model_version,usage_input_tokens_no_cache,usage_input_tokens_cache_write_5m,usage_input_tokens_cache_read,usage_output_tokens
2030-05-06,gpt-oss-20b,100,36,64,35\n2030-05-06,gpt-oss-20b,1000,0,0,100`,
      { data: [{ ...openRouter, requests: 2, prompt_tokens: 1200, completion_tokens: 135, reasoning_tokens: 15 }] },
    ];
    const results = [];
    for (const file of files) results.push(await json(file));
    for (const result of results)
      expect(result).toMatchObject({ ok: true, agreeing: 1, total: { file: { input_tokens: 1200 } } });
    expect(results[2].total.file.cost_pico_usd).toBe("128100000");
  });

  test("a day or a model that the file skips is found", async () => {
    const { json } = await reconciler(ROUNDS);
    const { differences } = await json("date,model,input\n2030-05-06,gpt-oss-20b,1080\n2030-05-08,other,200");
    expect(differences.map(({ kind, start, model, causes }) => [kind, start.slice(8, 10), model, ...causes])).toEqual([
      ["differs", "06", "gpt-oss-20b", "first_round_only"],
      ["only_in_ledger", "07", "gpt-oss-120b"],
      ["only_in_file", "08", "other"],
      ["only_in_ledger", "08", "gpt-oss-20b"],
    ]);
  });

  test("--columns and --per say what the file does not", async () => {
    const { json } = await reconciler(ROUNDS);
    const flags = ["--columns", "time=Monat,input=Tokens, rein,cost=", "--per", "month"];
    expect(await json("Monat;Tokens, rein;cost\n2030-05-01;3400;9", ...flags)).toMatchObject({ ok: true, agreeing: 1 });
  });

  test("a total that the flags cut in two is refused", async () => {
    const { run } = await reconciler(ROUNDS);
    expect(await run("date,input\n2030-05-06,1200", "--since", "2030-05-06T07:30")).toEqual(
      oneLine(/line 2.*only part/),
    );
  });
});

describe("a provider behind this server", () => {
  const approved = (run_id, time) => round({ run_id, round: 0, tool: "book.note", tool_calls: 1, ...at(time) });

  test("is sent no request for an approved call", async () => {
    const { json } = await reconciler([
      [approved("resp_a", "06T08:00:00"), ...worked("resp_a", "06T08:00:01")],
      [approved("resp_b", "06T09:00:00")],
    ]);
    const daily = (requests) => json(`date,requests,input_tokens,output_tokens\n2030-05-06,${requests},200,35`);
    expect([(await daily(2)).ok, (await daily(4)).ok]).toEqual([true, false]);
    const rows = ["id,time,input_tokens,output_tokens", "gen-1,2030-05-06T08:00:01Z,80,25"];
    rows.push("gen-2,2030-05-06T08:00:01Z,120,10");
    expect(await json(rows.join("\n"))).toMatchObject({ ok: true, agreeing: 1, rounds_left_out: 0 });
    const withStray = await json([...rows, "gen-3,2030-05-06T08:00:00Z,0,0"].join("\n"));
    expect(brief(withStray)).toEqual([["only_in_file", "gen-3"]]);
  });

  test("may bill what it did not report, which excuses no other figure", async () => {
    const counts = { input_tokens: 70, output_tokens: 3 };
    const { json } = await reconciler([
      chatRound("retokenized", { run_id: "resp_a", outcome: "cancelled", ...counts, ...at("06T08:00:00") }),
      chatRound("unknown", { run_id: "resp_b", outcome: "cancelled", ...at("06T09:00:00") }),
      chatRound("upstream", { run_id: "resp_c", ...counts, ...at("06T10:00:00") }),
      chatRound("upstream", { run_id: "resp_d", ...counts, ...at("06T11:00:00") }),
    ]);
    const rows = ["08:00:00Z,72,0,9", "09:00:00Z,71,0,0", "10:00:00Z,70,64,3", "11:00:00Z,70,0,4"];
    const file = ["id,time,input_tokens,cached_tokens,output_tokens", ...rows.map((it, n) => `g${n},2030-05-06T${it}`)];
    expect(brief(await json(file.join("\n")))).toEqual([
      ["differs", "resp_a", "not_reported"],
      ["differs", "resp_b", "not_reported"],
      ["differs", "resp_c", "not_reported"],
      ["differs", "resp_d"],
    ]);
  });
});
