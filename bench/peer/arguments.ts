import { InvalidArgumentError } from "commander";

export function count(text) {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("Give a whole number, 1 or more.");
  return Number(text);
}

export function json(text) {
  try {
    return JSON.parse(text);
  } catch {
    throw new InvalidArgumentError("Give a JSON object.");
  }
}
