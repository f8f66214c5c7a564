/** What the simulated model writes. */
import { lineTokenizer } from "../support/line-tokenizer.ts";

export const STOP_SEQUENCE = "HALT";
const FIRST_BYTE_ID = 100_000;
const WORDS = ["The", " river", " runs", " past", " the", " mill", ".", "\n"];
const EURO = [0xe2, 0x82, 0xac].map((byte) => FIRST_BYTE_ID + byte);
const DEBRIS = [
  ...["start", "end", "message", "channel", "constrain", "return", "call"].map((name) => `<|${name}|>`),
  ...["assistant", "user", "final", "analysis", "commentary", " to=python", " to=functions.add", " to=nobody", "{"],
];

/** Besides a token for each line, it has one for each byte, so that a character can be split between tokens. */
export function newTokenizer({ clock, chance }) {
  const lines = lineTokenizer();
  const bytesOf = (id) => (id >= FIRST_BYTE_ID ? Buffer.of(id - FIRST_BYTE_ID) : lines.bytesOf(id));
  // The real one answers from another thread, and a client can leave in the meantime.
  const encode = (pieces) => clock.sleep(chance.pick([0, 1, 20])).then(() => lines.encode(pieces));
  return { ...lines, encode, bytesOf, close: async () => {} };
}

/**
 * One round's output. `isReasoning` is parallel to `ids`, and `billedAtMost` is where the runtime must stop listening
 * though the engine goes on. Neither is known of output that `isDamaged`.
 */
export function compose({ chance, injects, count }, { idsOf }, client, damageRate) {
  const script = { ids: [], isReasoning: [], billedAtMost: Infinity, isDamaged: false };
  const write = (ids, isReasoning = false) => {
    script.ids.push(...ids);
    script.isReasoning.push(...ids.map(() => isReasoning));
  };
  const frame = (...parts) => write(parts.flatMap(idsOf));
  // Words mostly come in their order, so that drafts are often right, and sometimes wrong.
  const prose = () =>
    Array.from({ length: chance.between(1, chance.pick([3, 3, 8, 30])) }, (_, at) =>
      chance.happens(0.05) ? EURO : idsOf(chance.happens(0.85) ? WORDS[at % WORDS.length] : chance.pick(WORDS)),
    ).flat();
  const message = (header, body, terminator) => {
    frame("<|channel|>", ...header, "<|message|>");
    write(body, header[0] === "analysis");
    frame(terminator);
  };
  const overrun = (what) => {
    script.billedAtMost = script.ids.length;
    count(what);
    write(prose());
    frame("<|return|>");
  };

  for (let asides = chance.between(0, 2); asides > 0; asides -= 1) {
    message([chance.pick(["analysis", "analysis", "commentary"])], prose(), "<|end|>");
    frame("<|start|>", "assistant");
  }
  const kind = chance.pick(client.hasTools ? ["python", "python", "python", "add", "answer", "answer"] : ["answer"]);
  if (kind === "python") {
    const runsOn = chance.happens(0.1);
    message(["analysis", " to=python"], prose(), runsOn ? "<|end|>" : "<|call|>");
    if (runsOn) overrun("call that runs on");
  } else if (kind === "add") message(["commentary", " to=functions.add"], ['{"a":', "1}"].flatMap(idsOf), "<|call|>");
  else if (client.stop !== undefined) {
    message(["final"], prose(), STOP_SEQUENCE);
    overrun("stop sequence");
  } else message(["final"], prose(), "<|return|>");

  if (!injects("damaged Harmony", damageRate)) return script;
  for (let blows = chance.between(1, 4); blows > 0; blows -= 1) {
    const debris = chance.happens(0.6) ? idsOf(chance.pick(DEBRIS)) : [];
    script.ids.splice(chance.between(0, script.ids.length), chance.between(0, 2), ...debris);
  }
  return { ids: [...script.ids, ...idsOf("<|return|>")], isDamaged: true };
}
