/** Settings that other models were trained on. gpt-oss has no place for them, so they become instructions. */
import { z } from "zod";

export const VERBOSITY = z.enum(["low", "medium", "high"]).nullish();

const VERBOSITY_HINTS: Readonly<Record<string, string>> = {
  low: "Keep your answer short.",
  high: "Give a full and detailed answer.",
};

export const verbosityHint = (verbosity: z.output<typeof VERBOSITY>): string | undefined =>
  VERBOSITY_HINTS[verbosity ?? "medium"];

const place = z.string().nullish();
export const USER_LOCATION = z.object({ city: place, region: place, country: place, timezone: place }).nullish();

export function locationHint(location: z.output<typeof USER_LOCATION>): string | undefined {
  const given = Object.entries(location ?? {}).filter(([, value]) => value);
  if (given.length === 0) return undefined;
  return `For web searches, the user's approximate location is ${JSON.stringify(Object.fromEntries(given))}.`;
}
