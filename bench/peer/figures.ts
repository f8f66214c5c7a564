/** Turns the repeats of a contest into lines of the table. */
export const median = (values) => {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(values.length - 1) >> 1] + sorted[values.length >> 1]) / 2;
};

export const percent = (share) => `${Math.round(100 * share)}%`;
export const whole = (value) => Math.round(value).toLocaleString("en");

function spread(values, digits) {
  const [middle, least, most] = [median(values), Math.min(...values), Math.max(...values)].map((value) =>
    value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits }),
  );
  return values.length === 1 ? middle : `${middle} (${least} to ${most})`;
}

/** A ratio is taken within each repeat, whose two runs were neighbours in time. Times are compared as speeds. */
export function line(label, { ours, theirs, unit, atLeast, atMost }) {
  const ratios = ours.map((value, repeat) => (unit === "s" ? theirs[repeat] / value : value / theirs[repeat]));
  const figure = (values) => `${spread(values, median(values) < 100 ? 1 : 0)} ${unit}`;
  const verdict = (isMet) => (isMet ? "met" : "missed");
  const target =
    (atLeast && `at least ${atLeast}: ${verdict(median(ratios) >= atLeast)}`) ??
    (atMost && `at most ${atMost}: ${verdict(median(ratios) <= atMost)}`);
  return `| ${[label, figure(ours), figure(theirs), spread(ratios, 2), target ?? ""].join(" | ")} |`;
}

export const HEADER = "| | Ours | llama.cpp | Ratio | Target |\n|---|---|---|---|---|";

/** Both sides are fed the same tokens, so their own choices show whether they compute the same model. */
export function agreement(ours, theirs) {
  const [mine, others] = [ours, theirs].map(({ runs }) => runs.flatMap(({ picks }) => picks));
  return percent(mine.filter((id, at) => id === others[at]).length / mine.length);
}
