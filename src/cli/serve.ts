import { Command } from "commander";
import { serve } from "../index.ts";
import { downloadHooks } from "./download-hooks.ts";
import { limitHeapGrowth } from "./heap.ts";
import { type CommonFlags, toSettings, withModelFlags, withPriceFlags } from "./options.ts";
import { onStopSignal } from "./signals.ts";

export const serveCommand = (): Command =>
  withPriceFlags(withModelFlags(new Command("serve")))
    .option("--host <host>", "the address to listen on (127.0.0.1 by default)")
    .option("--port <port>", "the port to listen on (8000 by default; 0 takes a free one)")
    .action(async (flags: CommonFlags) => {
      limitHeapGrowth();
      const starting = serve({ ...toSettings(flags), ...downloadHooks(flags.yes) });
      // Handled from the start, since the default would end the process. A failure is in the server's log.
      process.on("SIGHUP", () => void starting.then((it) => it.reloadPrices()).catch(() => undefined));
      const server = await starting;
      const stopped = new Promise<NodeJS.Signals>(onStopSignal);
      const { url } = server;
      const secret = await server.ownerSecret();
      console.log(flags.json ? JSON.stringify({ url, owner_secret: secret }) : `Ready at ${url}/v1`);
      if (!flags.json) console.log(`The console is at ${url}/console${secret ? `#secret=${secret}` : ""}`);
      if ((await stopped) === "SIGTERM") await server.drain();
      await server.close();
    });
