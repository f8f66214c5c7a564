import type { Command } from "commander";
import type { RuntimeOptions } from "../index.ts";
import type { SettingsInput } from "../settings/schema.ts";
import { downloadHooks } from "./download-hooks.ts";

/** The settings among them are still text; they are checked where all settings are. */
export type CommonFlags = SettingsInput & { readonly yes?: boolean; readonly json?: boolean };

export const withCommonFlags = (command: Command): Command =>
  command
    .option("--device <device>", "auto (the default), cpu, cuda or webgpu")
    .option("--config <file>", "a YAML file of settings")
    .option("--data-dir <dir>", "where the runtime keeps its data")
    .option("-y, --yes", "download a large model without asking")
    .option("--json", "print the result as JSON");

export const withModelFlags = (command: Command): Command =>
  withCommonFlags(
    command
      .option("--model <model>", "gpt-oss-20b (the default), gpt-oss-120b, small, demo, a hub repository or a folder")
      .option("--tools <names>", "the built-in tools to permit: python (the default) or none")
      .option("--context <tokens>", "the most tokens that a prompt and its answer may have")
      .option("--engine <engine>", "onnx"),
  );

export const settingsIn = ({ yes: _yes, json: _json, ...settings }: CommonFlags): SettingsInput => settings;

export const runtimeOptions = (flags: CommonFlags): RuntimeOptions => ({
  ...settingsIn(flags),
  ...downloadHooks(flags.yes),
});
