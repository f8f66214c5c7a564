import type { JSX } from "preact";
import type { KeyBudget } from "../../api/console/wire.ts";
import { countText } from "../../usage/count-text.ts";
import { formatUsd } from "../format.ts";
import { Bar } from "../parts/figures.tsx";

const PERIOD_WORDS: Readonly<Record<KeyBudget["period"], string>> = {
  day: "today",
  month: "this month",
  total: "in all",
};
const NEARLY_SPENT: number = 0.8;

export const Budgets = ({ budgets }: { budgets: readonly KeyBudget[] }): JSX.Element => (
  <section class="card" aria-label="Budgets">
    <h2>Budgets</h2>
    {budgets.length === 0 && (
      <p class="soft">
        There is no budget. The operator sets one with <code>runtime keys</code>.
      </p>
    )}
    {budgets.map(({ key, period, limit_pico_usd, spent_pico_usd, limit_tokens, spent_tokens }) => [
      limit_pico_usd !== null && (
        <Budget key={`${key} usd`} name={key} spent={Number(spent_pico_usd)} limit={Number(limit_pico_usd)}>
          {`${formatUsd(spent_pico_usd)} of ${formatUsd(limit_pico_usd)} ${PERIOD_WORDS[period]}`}
        </Budget>
      ),
      limit_tokens !== null && (
        <Budget key={`${key} tokens`} name={key} spent={spent_tokens} limit={limit_tokens}>
          {`${countText(spent_tokens)} of ${countText(limit_tokens)} tokens ${PERIOD_WORDS[period]}`}
        </Budget>
      ),
    ])}
  </section>
);

function Budget(props: { name: string; spent: number; limit: number; children: string }): JSX.Element {
  const { name, spent, limit, children } = props;
  const fill = spent >= NEARLY_SPENT * limit ? "nearly-spent" : "spent";
  return (
    <div class="budget">
      <bdi>{name}</bdi>
      {spent >= limit && <span class="tag warn">spent</span>}
      <span class="soft aside">{children}</span>
      <Bar segments={[{ fill, size: Math.min(spent, limit) }]} whole={limit} />
    </div>
  );
}
