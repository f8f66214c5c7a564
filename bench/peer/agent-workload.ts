/**
 * Agent traffic in Harmony, from a seed. It was fixed before any tuning, and a change to it voids every earlier figure.
 * Prose is words drawn one by one by Zipf's law: a drafter finds false leads in it, as in real text, and nothing to copy.
 */
import { decode, encode } from "gpt-tokenizer/encoding/o200k_base";
import { O200K_CONTROL_IDS } from "../../harmony/tokens.ts";
import { seededRandom } from "../../src/engine/onnx/sampling/sampler.ts";

const CONVERSATIONS = 8;
const SHARED_TOKENS = 1500;
const TOOL_ROUNDS = 4;
const TOOLS = ["search_tickets", "get_order", "list_shipments", "read_policy", "find_customer", "get_invoice"];
const STATUSES = ["open", "closed", "pending", "escalated"];
/** The tokenizer's earliest whole words, which are roughly its commonest. */
const WORDS = Array.from({ length: 8000 }, (_, id) => decode([id])).filter((word) => /^ [a-z]{2,}$/.test(word));

const THINK = "<|channel|>analysis<|message|>";
const CALL = "<|end|><|start|>assistant<|channel|>commentary to=functions.";
const ARGUMENTS = " <|constrain|>json<|message|>";
const ANSWER = "<|end|><|start|>assistant<|channel|>final<|message|>";

/** An output is a list of these, so that its tokens can be counted by where they come from. */
const [fresh, format, copied] = ["fresh", "format", "copied"].map((kind) => (text) => ({ kind, text }));

function writer(random) {
  const between = (least, most) => least + Math.floor(random() * (most - least + 1));
  const oneOf = (list) => list[between(0, list.length - 1)];
  const times = (count, make) => Array.from({ length: count }, make);
  const words = (least, most) =>
    times(between(least, most), () => WORDS[Math.floor(WORDS.length ** random()) - 1]).join("");
  const prose = (least, most) => times(between(least, most), () => `${words(7, 15)}.`).join("");
  const newId = () => `${oneOf(["ORD", "TCK", "INV"])}-${between(10_000, 99_999)}`;
  const record = () => ({
    id: newId(),
    title: words(3, 6),
    status: oneOf(STATUSES),
    updated: `2025-${between(10, 12)}-${between(10, 28)}`,
    note: prose(2, 3),
  });
  const declaration = (name) =>
    `//${prose(2, 4)}\ntype ${name} = (_: {\n//${prose(1, 2)}\nid: string,\n//${prose(1, 2)}\nquery: string,\n` +
    `//${prose(1, 1)}\nlimit?: number,\n}) => any;\n\n`;

  const instructions = () =>
    "<|start|>system<|message|>You are ChatGPT, a large language model trained by OpenAI.\n\nReasoning: medium\n\n" +
    "# Valid channels: analysis, commentary, final. Channel must be included for every message.<|end|>" +
    `<|start|>developer<|message|># Tools\n\n## functions\n\nnamespace functions {\n\n${TOOLS.map(declaration).join("")}` +
    `} // namespace functions\n\n# Instructions\n\n${times(60, () => `-${prose(2, 3)}\n`).join("")}`;

  function conversation() {
    let subject = newId();
    let input = `<|start|>user<|message|>${prose(1, 2)} ${subject}${prose(1, 2)}<|end|><|start|>assistant`;
    const [rounds, results] = [[], []];
    const reasoning = () => [format(THINK), fresh(prose(1, 2)), copied(` ${subject}`), fresh(prose(1, 2))];
    for (let round = 0; round < TOOL_ROUNDS; round += 1) {
      const tool = oneOf(TOOLS);
      const call = [format(`${CALL}${tool}${ARGUMENTS}{"id":"`), copied(subject), format('","query":"')];
      rounds.push({ input, output: [...reasoning(), ...call, fresh(words(3, 7)), format('"}<|call|>')] });
      results.push(times(between(3, 4), record));
      subject = oneOf(results.at(-1)).id;
      input =
        `<|start|>functions.${tool} to=assistant<|channel|>commentary<|message|>` +
        `${JSON.stringify({ results: results.at(-1) })}<|end|><|start|>assistant`;
    }
    const findings = results.map(oneOf).flatMap(({ id, note }) => {
      const quote = `${oneOf(note.split(".").slice(0, -1))}.`;
      return [fresh("\n-"), copied(` ${id}`), fresh(`${words(4, 8)}:`), copied(quote)];
    });
    const answer = [format(ANSWER), fresh(prose(1, 2)), ...findings, fresh(`\n\n${prose(1, 2)}`), format("<|return|>")];
    return [...rounds, { input, output: [...reasoning(), ...answer] }];
  }
  return { instructions, conversation };
}

/**
 * Both models get the same ids: gpt-oss's tokens, renumbered in order of appearance to fit any vocabulary. `hints` are
 * the headers that the server would tell the engine to expect, and `outputTokens` counts the outputs by origin.
 */
export function agentWorkload(seed = 1) {
  const numbers = new Map();
  const renumbered = (id) => numbers.get(id) ?? numbers.set(id, numbers.size).get(id);
  const idsOf = (text) =>
    text
      .split(/<\|(\w+)\|>/)
      .flatMap((part, at) => (at % 2 === 1 ? O200K_CONTROL_IDS[part] : encode(part)))
      .map(renumbered);
  const outputTokens = { fresh: 0, format: 0, copied: 0 };
  function counted({ kind, text }) {
    const ids = idsOf(text);
    outputTokens[kind] += ids.length;
    return ids;
  }
  const write = writer(seededRandom(seed));
  const shared = [...idsOf(write.instructions()).slice(0, SHARED_TOKENS - 1), ...idsOf("<|end|>")];
  const conversations = Array.from({ length: CONVERSATIONS }, () =>
    write.conversation().map(({ input, output }) => ({ input: idsOf(input), output: output.flatMap(counted) })),
  );
  const headers = [`<|end|><|start|>assistant${THINK}`, ANSWER, ...TOOLS.map((tool) => `${CALL}${tool}${ARGUMENTS}`)];
  return { shared, conversations, hints: headers.map(idsOf), outputTokens };
}
