import { Command } from "commander";
import { Signer } from "../../usage/receipts/signing.ts";
import { withLedger } from "../ledger-flags.ts";
import { type DataFlags, withDataFlags } from "../options.ts";
import { printJson } from "../output.ts";

export const publicKeyCommand = (): Command =>
  withDataFlags(new Command("public-key")).action((flags: DataFlags) =>
    withLedger({ ...flags, timezone: "UTC" }, "untouched", async ({ database }) =>
      printJson((await Signer.load(database)).publicJwk),
    ),
  );
