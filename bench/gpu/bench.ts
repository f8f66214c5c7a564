/** `runtime bench` with none of the other commands, so that the packed check carries none of their dependencies. */
import { benchCommand } from "../../src/cli/bench.ts";
import { reportRefusal } from "./refusal.ts";

await benchCommand().parseAsync().catch(reportRefusal);
