/**
 * vm2 swallows a rejection that nothing handles, unless it is an async function's, and freezes `Promise`. So where a
 * statement may drop a promise, its value is passed to a function that reports the rejection.
 */
import { type Expression, parse } from "acorn";
import { simple } from "acorn-walk";

export const WATCH: string = "__reportRejection";

const CHAINING_METHODS: readonly string[] = ["then", "catch", "finally"];

function isChain(expression: Expression): boolean {
  if (expression.type !== "CallExpression" || expression.callee.type !== "MemberExpression") return false;
  const { property } = expression.callee;
  return property.type === "Identifier" && CHAINING_METHODS.includes(property.name);
}

/** Inside functions and loops only chains are watched, so that other calls stay fast. Line numbers are kept. */
export function watchDroppedPromises(code: string): string {
  const program = parse(code, { ecmaVersion: "latest", allowAwaitOutsideFunction: true });
  const topLevel = new Set<unknown>(program.body);
  const insertions: { readonly at: number; readonly text: string }[] = [];
  simple(program, {
    ExpressionStatement(statement) {
      const { expression } = statement;
      const isCall = expression.type === "CallExpression" || expression.type === "NewExpression";
      const mayDrop = topLevel.has(statement) ? isCall : isChain(expression);
      // The last statement gives the cell's value, whose rejection fails the call.
      if (!mayDrop || statement === program.body.at(-1)) return;
      insertions.push({ at: expression.start, text: ` ${WATCH}(` }, { at: expression.end, text: ")" });
    },
  });
  insertions.sort((a, b) => a.at - b.at);
  const pieces = insertions.map(({ at, text }, index) => code.slice(insertions[index - 1]?.at, at) + text);
  return pieces.join("") + code.slice(insertions.at(-1)?.at);
}
