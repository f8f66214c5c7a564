import { Command, Help } from "commander";

interface Subcommand {
  /** The arguments, as the subcommand's usage line shows them. */
  readonly takes: string;
  readonly summary: string;
  load(args: readonly string[]): Promise<Command>;
}

export type Subcommands = Readonly<Record<string, Subcommand>>;

/** Loads only the subcommand that `args` name, since loading modules is most of a short command's run time. */
export async function withSubcommands(parent: Command, all: Subcommands, args: readonly string[]): Promise<Command> {
  const named = args.find((word) => Object.hasOwn(all, word));
  for (const [name, { summary, load }] of Object.entries(all))
    parent.addCommand((name === named ? await load(args) : new Command(name)).description(summary));
  return parent.configureHelp({
    subcommandTerm(command: Command): string {
      const takes = all[command.name()]?.takes;
      return takes === undefined ? new Help().subcommandTerm(command) : `${command.name()} ${takes}`;
    },
  });
}
