/** What a client is asked, what the scripted model then does, and what must be true afterwards. */
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { CONTEXT_TOKENS } from "./model.ts";

const NOTE = "note.txt";
const THOUGHT = "The tool has to be used first.";
const LOST_REASONING = "The reasoning before the call did not come back.";
const NO_TOOL = "functions.no_such_tool";
/** One red pixel. */
const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC";

const thinks = (text) => `<|channel|>analysis<|message|>${text}<|end|><|start|>assistant`;
const calls = (recipient, input) => `<|channel|>commentary to=${recipient}<|message|>${JSON.stringify(input)}<|call|>`;
const answers = (text) => `<|channel|>final<|message|>${text}<|return|>`;

/** The body of the first result that a client's tool has given in a prompt. */
const findResult = (prompt) =>
  prompt.match(
    /<\|start\|>(?!functions\.no_such_tool)[\w.]+ to=assistant<\|channel\|>\w+<\|message\|>(.*?)<\|end\|>/s,
  )?.[1];

/** The model makes one call, and answers once it has the result. `listFaults` judges what the tool did. */
function callOnce({ name, question, files, makeCall, listFaults }) {
  const answer = `It is done. ${randomUUID()} ✓`;
  return {
    ...{ name, question, files, answer },
    /** Unless a strict tool forbids it, the first call goes to no tool, so that the client gets a sum of rounds. */
    reply({ prompt, folder, isConstrained }) {
      if (findResult(prompt) !== undefined) return thinks("That is all.") + answers(answer);
      return isConstrained || prompt.includes(NO_TOOL) ? thinks(THOUGHT) + makeCall(folder) : calls(NO_TOOL, {});
    },
    listFaults(prompts, folder) {
      const next = prompts.find((prompt) => findResult(prompt) !== undefined) ?? "";
      const result = findResult(next) ?? "";
      const faults = listFaults(result, folder).filter(Boolean);
      return [
        ...faults.map((fault) => `${fault} The tool's result: ${JSON.stringify(result)}`),
        !next.includes(THOUGHT) && LOST_REASONING,
      ];
    },
  };
}

export function readNote(tool, makeInput) {
  // It is only in the file, so nothing but the client's real tool can put it into a prompt.
  const secret = randomUUID();
  return callOnce({
    name: "reads a file",
    question: `What does ${NOTE} say?`,
    files: { [NOTE]: `${secret}\n` },
    makeCall: () => calls(`functions.${tool}`, makeInput(NOTE)),
    listFaults: (result) => [!result.includes(secret) && "The file's text did not come back."],
  });
}

/** The model calls the tool by the name that it was trained on. */
export function patchNote() {
  const patch = ["*** Begin Patch", `*** Update File: ${NOTE}`, "@@", "-It's old.", "+It's $NEW.", "*** End Patch"];
  return callOnce({
    name: "applies a patch",
    question: `Bring ${NOTE} up to date.`,
    files: { [NOTE]: "First line.\nIt's old.\n" },
    makeCall: () => calls("repo_browser.apply_patch", { patch: patch.join("\n") }),
    listFaults: (_, folder) => [
      readFileSync(join(folder, NOTE), "utf8") !== "First line.\nIt's $NEW.\n" && "The file was not patched.",
    ],
  });
}

export const readPicture = () =>
  callOnce({
    name: "reads a picture",
    question: "What does the picture in this folder show?",
    files: { "dot.png": Buffer.from(PNG, "base64") },
    makeCall: (folder) => calls("functions.Read", { file_path: join(folder, "dot.png") }),
    listFaults: (result) => [!result.includes("[An image was left out") && "No note stood for the picture."],
  });

/** The server refuses it. The client has to take it out and go on, or every later request would be refused too. */
export const pastePicture = () => ({
  name: "goes on after a pasted picture",
  question: [
    { type: "text", text: "What is this?" },
    { type: "image", source: { type: "base64", media_type: "image/png", data: PNG } },
  ],
  files: {},
  answer: "I cannot see it.",
  reply: () => answers("I cannot see it."),
  listFaults: (prompts) => [!prompts[0]?.includes("Image removed") && "The model was not told of the picture."],
});

/** The client has the task compacted after its call. The model then answers only if it is shown its summary. */
export function compactAfter(task) {
  const summary = `The tool was used. ${randomUUID()}`;
  return {
    ...task,
    name: "compacts",
    // The prompt for a summary ends the turn, so it has no reasoning.
    listFaults: (prompts, folder) => task.listFaults(prompts, folder).filter((fault) => fault !== LOST_REASONING),
    reply(round) {
      const { prompt } = round;
      if (prompt.endsWith("<|channel|>final<|message|>")) return `${summary}<|return|>`;
      if (prompt.includes(summary)) return answers(findResult(prompt) === undefined ? task.answer : "Nothing was cut.");
      return findResult(prompt) === undefined ? task.reply(round) : answers("No summary was asked for.");
    },
  };
}

export const overflowContext = () => ({
  name: "falls back on a context overflow",
  question: "word ".repeat(CONTEXT_TOKENS),
  files: {},
  answer: "The larger model answered.",
  reply: () => answers("The prompt was served."),
  listFaults: () => [],
});
