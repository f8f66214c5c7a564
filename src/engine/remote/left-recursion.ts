/** Whether a rule of this GBNF, as `Guide.portable` writes it, can begin with itself. */
export function isLeftRecursive(gbnf: string): boolean {
  const rules = gbnf.split("\n").map((line): [string, string[][]] => {
    // Literals and classes become ".", since only their position matters. None holds an unescaped bar or bracket.
    const [name = "", body = ""] = line.replace(/"[^"]*"|\[[^\]]*\]/g, (it) => (it === '""' ? "" : ".")).split(" ::= ");
    return [name, body.split("|").map((choice) => choice.match(/\S+/g) ?? [])];
  });
  const choices = rules.flatMap(([name, sequences]) => sequences.map((needs): Need => ({ name, needs })));
  const mayBeEmpty = findReachable(choices);
  const leadingRules = (sequence: string[]): string[] =>
    sequence.slice(0, sequence.findIndex((it) => !mayBeEmpty.has(it)) + 1 || undefined).filter((it) => it !== ".");
  return (
    findReachable(rules.map(([name, sequences]) => ({ name, needs: sequences.flatMap(leadingRules) }))).size <
    rules.length
  );
}

interface Need {
  readonly name: string;
  readonly needs: readonly string[];
}

/** Computes a fixed point: a name is reached once all the needs of one of its entries are. */
function findReachable(entries: readonly Need[]): Set<string> {
  const waiting = new Map<string, { readonly name: string; missing: number }[]>();
  const names = new Set<string>();
  for (const { name, needs } of entries) {
    const waiter = { name, missing: needs.length };
    if (needs.length === 0) names.add(name);
    for (const need of needs) waiting.get(need)?.push(waiter) ?? waiting.set(need, [waiter]);
  }
  for (const name of names)
    for (const waiter of waiting.get(name) ?? []) if (--waiter.missing === 0) names.add(waiter.name);
  return names;
}
