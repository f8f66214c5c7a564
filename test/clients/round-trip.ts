/** A tool round trip: what the scripted model does, and what must then be true. */
import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";

const FILE = "note.txt";
const THOUGHT = "The note has to be read first.";
const NO_TOOL = "functions.no_such_tool";

const thinks = (text) => `<|channel|>analysis<|message|>${text}<|end|><|start|>assistant`;
const calls = (recipient, input) => `<|channel|>commentary to=${recipient}<|message|>${JSON.stringify(input)}<|call|>`;
const answers = (text) => `<|channel|>final<|message|>${text}<|return|>`;

/** The body of the tool's message in a prompt, if it has one. */
const resultIn = (prompt, tool) =>
  prompt.split(`<|start|>functions.${tool} to=assistant<|channel|>commentary<|message|>`)[1]?.split("<|end|>")[0];

export function roundTrip(client) {
  // It is only in the file, so nothing but the client's real tool can put it into a prompt.
  const secret = randomUUID();
  const answer = `The note is read. ${randomUUID()} ✓`;
  const { tool, input } = client.callThatReads(FILE);
  return {
    question: `What does ${FILE} say?`,
    files: { [FILE]: `${secret}\n` },

    /** The first call goes to no tool. That costs a round, so the client is given a sum of rounds to report. */
    reply(prompt) {
      if (resultIn(prompt, tool) !== undefined) return thinks("That is all.") + answers(answer);
      return prompt.includes(NO_TOOL) ? thinks(THOUGHT) + calls(`functions.${tool}`, input) : calls(NO_TOOL, {});
    },

    /** `shown` is what the client printed, and `served` the server's usage. */
    faultsOf({ prompts, shown, served }) {
      const next = prompts.find((prompt) => resultIn(prompt, tool) !== undefined) ?? "";
      const result = resultIn(next, tool);
      return [
        !result?.includes(secret) && `The file's text did not come back. The tool's result: ${JSON.stringify(result)}`,
        !next.includes(THOUGHT) && "The reasoning before the call did not come back.",
        shown.answer !== answer && `The answer was not shown. The client's: ${JSON.stringify(shown.answer)}`,
        !isDeepStrictEqual(shown.usage, served) &&
          `The client's usage is ${JSON.stringify(shown.usage)}, and the server's ${JSON.stringify(served)}.`,
      ].filter(Boolean);
    },
  };
}
