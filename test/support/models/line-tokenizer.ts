/** Every line of text is one token, so that counts can be laid out by hand. */
export function lineTokenizer() {
  const vocabulary = ["start", "end", "message", "channel", "constrain", "return", "call"].map((name) => `<|${name}|>`);
  const markers = new Map(vocabulary.map((marker, id) => [marker, id]));
  const known = new Map();
  const idOf = (line) => known.get(line) ?? known.set(line, vocabulary.push(line) - 1).get(line);
  const encodeText = (text) => text.match(/.*\n|.+/g)?.map(idOf) ?? [];
  return {
    markers,
    encode: async (pieces) => pieces.flatMap((piece) => (typeof piece === "string" ? encodeText(piece) : piece)),
    bytesOf: (id) => (id < markers.size ? undefined : Buffer.from(vocabulary[id])),
    idsOf: (output) => output.split(/(<\|\w+\|>)/).flatMap((part) => markers.get(part) ?? encodeText(part)),
  };
}

export const lines = (count) => "line\n".repeat(count);

/**
 * The example of docs/usage.md.
 * Prompt: the system message's 15 lines + 4, the user's 55 + 4, and the opener's 2 make 80.
 * Round 1: 12 + 3 lines of analysis and 10 tokens of framing. The result: 6 lines + 9. Round 2: 6 lines + 4.
 */
export const WORKED = {
  request: { input: lines(55), tools: [{ type: "code_interpreter", container: { type: "auto" } }] },
  rounds: [
    {
      output: `<|channel|>analysis<|message|>${lines(12)}<|end|><|start|>assistant<|channel|>analysis to=python<|message|>${lines(3)}<|call|>`,
      cached: 64,
    },
    { output: `<|channel|>final<|message|>${lines(6)}<|return|>`, cached: 104 },
  ],
  result: lines(6),
};
