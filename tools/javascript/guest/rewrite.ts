/** Rewrites a notebook cell as a script that may redeclare names and use top-level await. Line numbers are kept. */
import { type ModuleDeclaration, type Node, type Program, parse, type Statement } from "acorn";
import { ancestor } from "acorn-walk";

type TopLevel = Statement | ModuleDeclaration;

function awaitsAtTopLevel(program: Program): boolean {
  let awaits = false;
  const note = (_node: Node, _state: unknown, ancestors: readonly Node[]): void => {
    awaits ||= !ancestors.some(({ type }) => type.includes("Function"));
  };
  ancestor(program, {
    AwaitExpression: note,
    ForOfStatement: (loop, ...rest) => loop.await && note(loop, ...rest),
  });
  return awaits;
}

/** Inside a function, only an assignment to an undeclared name makes a global. */
function asGlobal(statement: TopLevel, code: string, isInFunction: boolean): string {
  const text = code.slice(statement.start, statement.end);
  const declare = (assignments: string): string => (isInFunction ? `void (${assignments});` : `var ${assignments};`);
  if (statement.type === "ClassDeclaration") return declare(`${statement.id.name} = ${text}`);
  if (statement.type !== "VariableDeclaration") return text;
  let from = statement.start + statement.kind.length;
  const assignments = statement.declarations.map(({ id, init, end }) => {
    const kept = statement.kind === "var" ? `globalThis.${code.slice(id.start, id.end)}` : "undefined";
    const assignment = code.slice(from, end) + (init ? "" : ` = ${kept}`);
    from = end;
    return assignment;
  });
  return declare(assignments.join(""));
}

export function rewrite(code: string): string {
  const program = parse(code, { ecmaVersion: "latest", allowAwaitOutsideFunction: true });
  const awaits = awaitsAtTopLevel(program);
  const last = program.body.at(-1);
  let from = 0;
  const statements = program.body.map((statement) => {
    const gap = code.slice(from, statement.start);
    from = statement.end;
    if (!awaits || statement !== last || statement.type !== "ExpressionStatement")
      return gap + asGlobal(statement, code, awaits);
    return `${gap};return (${code.slice(statement.expression.start, statement.expression.end)});`;
  });
  // Only a last expression is shown, and not whatever value a loop or an earlier line happened to leave.
  if (!awaits) return statements.join("") + (last?.type === "ExpressionStatement" ? "" : "\n;undefined");
  const functions = program.body.flatMap((each) => (each.type === "FunctionDeclaration" ? [each.id.name] : []));
  // The first semicolon also keeps "use strict" from forbidding those assignments.
  return `(async () => {;${functions.map((name) => `globalThis.${name} = ${name};`).join("")}${statements.join("")}})()`;
}
