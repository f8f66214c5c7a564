import { lineTokenizer, WORKED } from "./models/line-tokenizer.ts";
import { serveScript } from "./scripted.ts";
import { PRICE } from "./store/rounds.ts";

/** A server whose `ask` is the example of docs/usage.md. Its `script` can be changed. */
export async function workedExample(options = {}, chunks = []) {
  const tokenizer = lineTokenizer();
  const script = WORKED.rounds.map((round) => ({ ...round, chunks }));
  const { idsOf } = tokenizer;
  const served = await serveScript(script, {
    tokenizer,
    idsOf,
    result: WORKED.result,
    prices: () => PRICE,
    ...options,
  });
  return { ...served, script, ask: (body, call) => served.ask({ ...WORKED.request, ...body }, call) };
}
