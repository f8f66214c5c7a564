import fc from "fast-check";

const OPERATIONS = { "*": (a, b) => a * b, "+": (a, b) => a + b, "-": (a, b) => a - b };
const WORDINGS = ["What is #?", "Compute #.", "How much is #?", "#"];

/** Questions about numbers of four to six digits, each with its answer. */
export function arithmeticQuestions(count) {
  const operand = fc.noBias(
    fc.oneof(...[3n, 4n, 5n].map((power) => fc.bigInt(10n ** power, 10n ** (power + 1n) - 1n))),
  );
  const parts = fc.tuple(operand, operand, fc.constantFrom(...Object.keys(OPERATIONS)), fc.constantFrom(...WORDINGS));
  return fc.sample(parts, { numRuns: count, seed: 2, unbiased: true }).map(([a, b, operator, wording]) => ({
    input: wording.replace("#", `${a} ${operator} ${b}`),
    answer: String(OPERATIONS[operator](a, b)),
  }));
}
