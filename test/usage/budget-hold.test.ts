/** Rounds of one key that reserve more output at the same time. Each has a prompt of 100 tokens, and 10 of output. */
import { expect, test } from "vitest";
import { BudgetHold } from "../../src/usage/budget-hold.ts";
import { newPlace, onBoth } from "../support/store/databases.ts";
import { opening, round, writerOn } from "../support/store/rounds.ts";

const query = { key: "ada", budgetSince: "", recentSince: undefined };
const demand = { isFirst: true, inputTokens: 100, maxOutputTokens: 1000, tools: [] };

onBoth((kind) => {
  test.each([2, 200])("%i rounds that have used a whole budget all end, and none gets more", async (count) => {
    const { ledger } = await writerOn(await (await newPlace(kind)).open());
    const key = { name: "ada", budget_tokens: count * 110, budget_pico_usd: null };
    const terms = { ledger, key, query, demand, price: undefined, signal: new AbortController().signal };
    const contents = Array.from({ length: count }, (_, run) =>
      round({ run_id: `run_${run}`, key: "ada", outcome: "interrupted", input_tokens: 100, output_tokens: 10 }),
    );
    await Promise.all(contents.map((content) => ledger.open(opening(content, { tokens: 110, picoUsd: 0n }), query)));
    const holds = contents.map(() => new BudgetHold(terms, { unspentTokens: 1000, freeTokens: 10 }, 10));
    const granted = await Promise.all(holds.map((hold, run) => hold.grow(10, contents[run])));
    expect(granted).toEqual(Array(count).fill(false));
  });

  test("a round that waits goes on when another gives back what it had reserved", async () => {
    const { ledger } = await writerOn(await (await newPlace(kind)).open());
    const key = { name: "ada", budget_tokens: 220, budget_pico_usd: null };
    const terms = { ledger, key, query, demand, price: undefined, signal: new AbortController().signal };
    const [waiting, other] = ["a", "b"].map((run_id) => round({ run_id, key: "ada", outcome: "interrupted" }));
    for (const content of [waiting, other]) await ledger.open(opening(content, { tokens: 110, picoUsd: 0n }), query);
    const growing = new BudgetHold(terms, { unspentTokens: 120, freeTokens: 10 }, 10).grow(10, waiting);
    await expect.poll(async () => (await ledger.standing(query)).spent.tokens).toBe(110);
    await ledger.withdraw(other);
    expect(await growing).toBe(true);
  });
});
