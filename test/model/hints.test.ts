import { expect, test } from "vitest";
import { NO_CONVERSATION } from "../../src/model/conversation.ts";
import { HarmonyFormat } from "../../src/model/formats/harmony/harmony-format.ts";
import { encodeHints } from "../../src/model/model.ts";
import { encoding, ids, tokenizer } from "../support/models/o200k.ts";

test("Harmony's hints are the headers of all that the model may write next", async () => {
  const conversation = {
    ...NO_CONVERSATION,
    builtins: ["python"],
    functions: [{ kind: "function", name: "get_order" }],
  };
  const hints = await encodeHints({ tokenizer, format: new HarmonyFormat(encoding) }, conversation);
  const headers = [
    "analysis",
    "final",
    "analysis to=python code",
    "commentary to=functions.get_order <|constrain|>json",
  ];
  const expected = headers.map((header) => ids(`<|end|><|start|>assistant<|channel|>${header}<|message|>`));
  expect(hints.toSorted()).toEqual(expected.toSorted());
});
