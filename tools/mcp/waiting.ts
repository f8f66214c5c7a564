import { inTime } from "../until.ts";

export const noAnswer = (seconds: number): Error => new Error(`no answer within ${seconds} seconds`);

export const within = <T>(seconds: number, work: Promise<T>): Promise<T> =>
  inTime(
    seconds,
    () => noAnswer(seconds),
    [],
    () => work,
  );

/** For a courtesy, whose failure changes nothing. */
export const allow = (seconds: number, work: Promise<unknown>): Promise<unknown> =>
  within(seconds, work).catch(() => undefined);
