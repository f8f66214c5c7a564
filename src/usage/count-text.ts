const COUNT: Intl.NumberFormat = new Intl.NumberFormat("en-US");

export const countText = (count: number | bigint): string => COUNT.format(count);

export const pluralize = (count: number, noun: string): string =>
  `${countText(count)} ${noun}${count === 1 ? "" : "s"}`;
