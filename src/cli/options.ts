import { type Command, InvalidArgumentError } from "commander";
import type { SettingsInput } from "../settings/schema.ts";

/** Settings given as flags are still strings here. `loadSettings` validates them. */
export type CommonFlags = SettingsInput & { readonly yes?: boolean; readonly json?: boolean };

export interface DataFlags {
  readonly config?: string;
  readonly dataDir?: string;
  readonly databaseUrl?: string;
  readonly json?: boolean;
}

export function wholeNumber(text: string): number {
  if (/^[1-9]\d{0,14}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Write a whole number from 1 up, in digits alone.");
}

export const appendValue = (value: string, earlier: string[] = []): string[] => [...earlier, value];

/** Commander would keep the last of two values in silence. A flag that adds them up says "may repeat" in its help. */
export function refuseRepeatedFlags(command: Command): void {
  for (const option of command.options) {
    if (!(option.required || option.optional) || option.description.includes("may repeat")) continue;
    let isGiven = false;
    command.on(`option:${option.name()}`, () => {
      if (isGiven) command.error(`error: ${option.long} takes one value, and was given twice.`);
      isGiven = true;
    });
  }
  for (const subcommand of command.commands) refuseRepeatedFlags(subcommand);
}

export const withDataFlags = (command: Command): Command =>
  command
    .option("--config <file>", "a YAML file of settings")
    .option("--data-dir <dir>", "where the runtime keeps its data")
    .option("--database-url <url>", "a PostgreSQL database to use in place of the data folder's")
    .option("--json", "print the result as JSON");

export const withPriceFlags = (command: Command): Command =>
  command
    .option("--prices <file>", "a price book, or LiteLLM's, OpenRouter's or models.dev's file")
    .option("--price-from <provider>", "whose price to take, where that file has several");

export const withCommonFlags = (command: Command): Command =>
  withDataFlags(
    command
      .option("--precision <precision>", "what to convert a checkpoint to: int4, int8, fp16 or fp32")
      .option("--device <device>", "auto (the default), cpu, cuda or webgpu")
      .option("-y, --yes", "download a large model without asking"),
  );

export const withModelFlags = (command: Command): Command =>
  withCommonFlags(
    command
      .option("--model <model>", "gpt-oss-20b (the default), gpt-oss-120b, small, demo, a hub repository or a folder")
      .option("--names <names>", "other names that requests may call it by, such as 'claude-*'")
      .option(
        "--tools <names>",
        "the built-in tools to permit: python (the default), browser, javascript, shell, or none",
      )
      .option("--context <tokens>", "the most tokens that a prompt and its answer may have")
      .option("--engine <engine>", "onnx (the default, in this process), or a server: vllm, sglang, llamacpp or chat")
      .option("--engine-url <url>", "that server's root; may repeat, for replicas", appendValue)
      .option("--engine-model <name>", "that server's own name for the model"),
  );

export const toSettings = ({ yes: _yes, json: _json, ...settings }: CommonFlags): SettingsInput => settings;
