import fc from "fast-check";
import { expect, test } from "vitest";
import { WAYS } from "../support/apis.ts";
import { ids } from "../support/models/o200k.ts";
import { answers, serveScript } from "../support/scripted.ts";

const ARGUMENTS = '{"a":1,"b":2}';
const RETRY = "Let me try again.";

/** A message as its parts. Those in brackets are the body, and are left whole. */
const THOUGHT = ["<|channel|>", "analysis", "<|message|>", ["They want a sum."], "<|end|>"];
const REMARK = ["<|channel|>", "commentary", "<|message|>", ["One moment."], "<|end|>"];
const OPENER = ["<|start|>", "assistant"];
const ENDINGS = [
  ["<|channel|>", "final", "<|message|>", ["It is 3 🦦."], "<|return|>"],
  ["<|channel|>", "final", " ", "<|constrain|>", "json", "<|message|>", ['{"n":3}'], "<|return|>"],
  [
    "<|channel|>",
    "commentary",
    " to=functions.add",
    " ",
    "<|constrain|>",
    "json",
    "<|message|>",
    [ARGUMENTS],
    "<|call|>",
  ],
  [" to=functions.add", "<|channel|>", "analysis", "<|message|>", [ARGUMENTS], "<|call|>"],
];

const replacing =
  (pattern, ...others) =>
  (parts, at, pick) =>
    pattern.test(parts[at]) ? parts.with(at, others[pick % others.length]) : parts;
const DAMAGES = {
  lost: (parts, at) => parts.toSpliced(at, 1),
  doubled: (parts, at) => parts.toSpliced(at, 0, parts[at]),
  misplaced: (parts, at) =>
    typeof parts[at + 1] === "string" ? parts.toSpliced(at, 2, parts[at + 1], parts[at]) : parts,
  runTogether: (parts, at) => (parts[at + 1] === "<|start|>" ? parts.toSpliced(at, 3) : parts),
  secondChannel: (parts, at) =>
    parts[at] === "<|message|>"
      ? parts.toSpliced(at, 0, "<|channel|>", parts[parts.lastIndexOf("<|channel|>", at) + 1])
      : parts,
  garbled: replacing(/^(analysis|commentary|final)$/, "comment??", "Final", "commentaryy"),
  misnamed: replacing(/to=/, " to=add", " to=assistant", " to=functions.subtract", " functions.add"),
  wrongTerminator: replacing(/^<\|(end|return|call)\|>$/, "<|end|>", "<|endoftext|>"),
  tail: (parts, at) => (at === parts.length - 1 ? [...parts, "commentary more"] : parts),
};

const textOf = (parts) => parts.flat().join("");

const damagedOutputs = fc
  .record({
    before: fc.array(fc.constantFrom(THOUGHT, REMARK), { maxLength: 3 }),
    ending: fc.constantFrom(...ENDINGS),
    damages: fc.array(fc.tuple(fc.constantFrom(...Object.keys(DAMAGES)), fc.nat(1000), fc.nat(11)), {
      minLength: 1,
      maxLength: 3,
    }),
    breaksJson: fc.constantFrom(false, false, false, true),
  })
  .map(({ before, ending, damages, breaksJson }) => {
    const whole = [...before.flatMap((message) => [...message, ...OPENER]), ...ending];
    const broken = whole.map((part) => (breaksJson && part[0] === ARGUMENTS ? [`${ARGUMENTS}]`] : part));
    const output = textOf(
      damages.reduce((parts, [kind, place, pick]) => {
        const places = [...parts.keys()].filter(
          (at) => typeof parts[at] === "string" && DAMAGES[kind](parts, at, pick) !== parts,
        );
        return places.length === 0 ? parts : DAMAGES[kind](parts, places[place % places.length], pick);
      }, broken),
    );
    return {
      output,
      answer: ending.at(-1) === "<|return|>" ? ending.at(-2)[0] : undefined,
      isLight: damages.length === 1,
    };
  });

test("damaged output, at any chunking, is no error, and every API tells the same of it", async () => {
  const script = [];
  const served = await serveScript(script);
  const chunkings = fc.array(fc.array(fc.integer({ min: 1, max: 12 })), {
    minLength: WAYS.length,
    maxLength: WAYS.length,
  });
  await fc.assert(
    fc.asyncProperty(damagedOutputs, chunkings, async ({ output, answer, isLight }, chunks) => {
      // A model goes on until a stop token, so one that lost its own gets another.
      const generated = ids(`${output}<|endoftext|>`);
      const firstStop = generated.findIndex((id) => [199999, 200002, 200012].includes(id));
      const results = [];
      for (const [index, way] of WAYS.entries()) {
        script.splice(0, Infinity, { output: generated, chunks: chunks[index] }, answers(RETRY));
        served.engine.generations.length = 0;
        const result = await way.ask(served);
        const { rounds, input, output: billed } = result.counts;
        const prompts = served.engine.generations.map(({ prompt }) => prompt);
        expect(rounds.map(([tokens]) => tokens)).toEqual(prompts.map(({ length }) => length));
        expect([input, billed]).toEqual([0, 1].map((column) => rounds.reduce((sum, round) => sum + round[column], 0)));
        expect(rounds[0][1]).toBeLessThanOrEqual(firstStop + 1);
        if (prompts[1])
          expect(prompts[1].slice(0, -rounds[1][3])).toEqual([...prompts[0], ...generated.slice(0, rounds[0][1])]);
        results.push(result);
      }

      const [responses, , , , messages] = results;
      expect(results).toEqual([responses, responses, responses, responses, messages, messages]);
      // Messages cannot carry arguments that are no object. There the model is asked again.
      if (messages.repairs.includes("invalid_arguments"))
        expect([messages.calls, messages.said]).toEqual([[], expect.stringContaining(RETRY)]);
      else
        expect(messages).toEqual({
          ...responses,
          calls: responses.calls.map((call) => call.replace(/^add $/, "add {}")),
        });

      expect(responses.calls.filter((call) => !call.startsWith("add "))).toEqual([]);
      expect(responses.said + responses.calls).not.toBe("");
      expect(responses.said + responses.thought).not.toContain("<|");
      // A model that stops before its answer has not given it.
      if (answer === undefined || !isLight || output.slice(0, output.indexOf(answer)).includes("<|endoftext|>")) return;
      expect(responses.said).toContain(answer);
      if (/<\|(\w+)\|><\|\1\|>|assistantassistant/.test(output.slice(0, output.indexOf(answer))))
        expect(responses.repairs).not.toEqual([]);
    }),
  );
});
