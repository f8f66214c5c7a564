import { describe, expect, test } from "vitest";
import { ids } from "../../support/models/o200k.ts";
import { sendEvent } from "../../support/servers/loopback.ts";
import { answers, drain, engineOn, generation, KINDS, says, stalls, standIn } from "./support.ts";

const HI = ids("<|channel|>final<|message|>Hi<|return|>");
const FORTY = Array.from({ length: 40 }, (_, at) => 1000 + at);

describe.each([...KINDS.map((kind) => [kind, {}]), ["sglang", { isIncremental: true }]])(
  "%s %o",
  async (kind, mode) => {
    const server = await standIn(kind, mode);
    const engine = await engineOn(kind, [server]);
    function play(steps, fields, signal) {
      server.options.script = () => steps;
      return drain(engine, fields, signal);
    }

    test("ids come back as generated, however they are batched, and the prompt is admitted first", async () => {
      const round = await play([HI.slice(0, 1), HI.slice(1, 4), HI.slice(4)]);
      expect(round).toMatchObject({ ids: HI, error: undefined });
      expect(round.types.lastIndexOf("admitted")).toBe(0);
      expect(server.rounds.at(-1).prompt).toEqual(generation().prompt);
    });

    test("a round may be longer than the server's default, and ends at its own limit", async () => {
      expect((await play(says(" a".repeat(300)), { maxTokens: 200 })).ids).toHaveLength(200);
    });

    test("characters that span tokens lose no id", async () => {
      const steps = answers("🦙 鱻 𓀀!");
      expect(steps.length).toBeGreaterThan(12);
      expect((await play(steps)).ids).toEqual(steps.flat());
    });

    test("a key is told of its own cached tokens, and of no other key's", async () => {
      const cachedFor = async (cacheOwner) => (await play(answers("Hi"), { prompt: FORTY, cacheOwner })).cached;
      // All but the prompt's last token; vLLM caches whole blocks of 16.
      const warm = kind === "vllm" ? 32 : 39;
      expect([await cachedFor("ann"), await cachedFor("ann"), await cachedFor("bo")]).toEqual([0, warm, 0]);
      expect(JSON.stringify(server.rounds.at(-2).body)).not.toContain('"ann"');
    });

    test.each([0, 1, 2])("scores come with %i alternatives, best first", async (topLogprobs) => {
      const { scores } = await play([HI.slice(0, 1), HI.slice(1, 3), HI.slice(3)], { topLogprobs });
      const top = [
        { id: 0, logprob: -0.5 },
        { id: HI[3], logprob: -4 },
      ];
      expect(scores.map(({ logprob }) => logprob)).toEqual([-1, -2, -3, -4, -5]);
      expect(scores[3].top).toEqual(top.slice(0, topLogprobs));
    });

    test("sampling is spelt out, so that no default of the server's applies", async () => {
      const sampling = {
        temperature: 0.5,
        topP: 0.9,
        topK: 7,
        seed: 3,
        presencePenalty: 1,
        logitBias: new Map([[5, -2]]),
      };
      await play(answers("Hi"), { sampling });
      const { body } = server.rounds.at(-1);
      expect(body.sampling_params ?? body).toMatchObject({
        ...{ temperature: 0.5, top_p: 0.9, top_k: 7, min_p: 0, presence_penalty: 1, frequency_penalty: 0 },
        ...{ logit_bias: { 5: -2 }, [kind === "sglang" ? "sampling_seed" : "seed"]: 3 },
      });
      expect((await play(answers("Hi"), { sampling: { temperature: 1, topP: 0, topK: 0 } })).ids).toEqual(HI);
    });

    test("a hang-up aborts the request, and a slow reader still gets every id that had come", async () => {
      server.options.script = () => [...says(" a b c"), stalls];
      const hangUp = new AbortController();
      const events = engine.generate(generation(), hangUp.signal)[Symbol.asyncIterator]();
      await events.next();
      await engine.replicas.check(); // A round trip behind the three tokens.
      hangUp.abort();
      const rest = [];
      for await (const event of events) rest.push(...event.ids);
      expect(rest).toEqual(ids(" a b c"));
      await expect.poll(() => server.rounds.at(-1).isAborted).toBe(true);
    });

    test("a reader who leaves aborts the request too", async () => {
      server.options.script = () => [...says(" a"), stalls];
      for await (const event of engine.generate(generation(), new AbortController().signal)) if (event.ids) break;
      await expect.poll(() => server.rounds.at(-1).isAborted).toBe(true);
    });

    test("a hang-up while the request waits admits nothing", async () => {
      const hangUp = new AbortController();
      const waits = (response) => Promise.all([stalls(response), hangUp.abort()]);
      expect(await play([waits], {}, hangUp.signal)).toMatchObject({ types: [], error: undefined });
    });

    test.each([
      [
        "an error",
        (response) => sendEvent(response, { error: { message: "Out of memory", code: 500 } }),
        "Out of memory",
      ],
      ["an early end", (response) => response.end(), "ended its reply early"],
    ])("%s in mid-stream fails the round after its ids, with no second attempt", async (_, fault, message) => {
      const before = server.rounds.length;
      const { ids: got, error } = await play([...says(" a b"), fault]);
      expect([got, error.message, server.rounds.length]).toEqual([
        ids(" a b"),
        expect.stringContaining(message),
        before + 1,
      ]);
    });

    test("a server with another tokenizer is refused, and one that cannot say is warned of", async () => {
      const other = await standIn(kind, { idsOf: (text) => ids(text).map((id) => id + Number(id > 199_000)) });
      await expect(engineOn(kind, [server, other])).rejects.toThrow(/tokenizer is not gpt-oss-20b's. Name its model/);
      other.options.idsOf = kind === "sglang" ? null : undefined; // It has no tokenizer, or no such route.
      expect((await engineOn(kind, [other])).warnings).toEqual([expect.stringContaining("does not say")]);
    });

    test("the context is the smallest replica's, or less if that is asked for", async () => {
      const both = [server, await standIn(kind, { contextTokens: 1000 })];
      expect((await engineOn(kind, both)).contextTokens).toBe(kind === "sglang" ? 994 : 1000);
      expect((await engineOn(kind, both, { maxContextTokens: 500 })).contextTokens).toBe(500);
    });
  },
);

test("vLLM's cached tokens are unknown until its last event, and stay so if it does not report them", async () => {
  const server = await standIn("vllm");
  const engine = await engineOn("vllm", [server]);
  expect((await drain(engine)).types.at(-1)).toBe("cached");
  server.options.reportsCache = false;
  expect(await drain(engine)).toMatchObject({ cached: null, ids: HI });
});

test("a name that the server does not list is refused with those that it does", async () => {
  await expect(engineOn("vllm", [await standIn("vllm")], { servedAs: "other" })).rejects.toThrow("one of served");
});

test("a server that cuts the prompt, or counts what it did not send, is not believed", async () => {
  const server = await standIn("sglang");
  const engine = await engineOn("sglang", [server]);
  for (const [counts, message] of [
    [{ prompt_tokens: 3, completion_tokens: 1 }, "read a prompt of 3 tokens, and was sent 7"],
    [{ prompt_tokens: 7, completion_tokens: 2 }, "do not match"],
  ]) {
    server.options.script = () => [(response) => sendEvent(response, { output_ids: [5], meta_info: counts })];
    expect(await drain(engine)).toMatchObject({ types: [], error: { message: expect.stringContaining(message) } });
  }
});

describe("llama.cpp", async () => {
  const server = await standIn("llamacpp", { endIds: [] });
  const engine = await engineOn("llamacpp", [server]);
  // o200k's tokens for single bytes: "€" is E2 82 AC, and has a token of its own that the model need not choose.
  const EURO = [158, 224, 105];

  test("is cut off after a stop id that it does not know", async () => {
    server.options.script = () => [...answers("Hi"), ...says(" more"), stalls];
    expect(await drain(engine)).toMatchObject({ ids: HI, error: undefined });
    await expect.poll(() => server.rounds.at(-1).isAborted).toBe(true);
  });

  test("withheld ids are found where the tokenizer would have chosen others", async () => {
    server.options.script = () => [EURO];
    expect((await drain(engine, { maxTokens: 3 })).ids).toEqual(EURO);
  });

  test("output that ends inside a character is still counted in full", async () => {
    server.options.script = () => [[5, ...EURO]];
    expect((await drain(engine, { maxTokens: 3 })).ids).toHaveLength(3);
  });

  test("a hang-up after it has begun on the prompt admits that", async () => {
    const hangUp = new AbortController();
    const progress = { content: "", tokens: [], stop: false, tokens_predicted: 0, tokens_evaluated: 7 };
    async function begins(response) {
      sendEvent(response, { ...progress, prompt_progress: { cache: 2 } });
      await engine.replicas.check();
      hangUp.abort();
      await stalls(response);
    }
    server.options.script = () => [begins];
    expect(await drain(engine, {}, hangUp.signal)).toMatchObject({ types: ["admitted"], cached: 2 });
  });
});
