/** A program's own functions, as a tool that the loop runs. */
import { z } from "zod";
import type { Call, Listing, Tool, ToolResult, ToolSession } from "./tool.ts";
import { withTimeout } from "./until.ts";

export interface LocalFunction<Parameters extends z.ZodObject = z.ZodObject> {
  readonly name: string;
  readonly description?: string;
  readonly parameters: Parameters;
  /** The model reads the return value, as JSON unless it is a string, or the message of a thrown error. */
  run(input: z.output<Parameters>, context: { readonly signal: AbortSignal }): unknown;
}

/** It only lets TypeScript infer the input of `run` from `parameters`. */
export const defineFunction = <Parameters extends z.ZodObject>(definition: LocalFunction<Parameters>): LocalFunction =>
  definition;

export class FunctionsTool implements Tool {
  readonly #functions: readonly LocalFunction[];
  readonly #timeoutSeconds: number;

  constructor(functions: readonly LocalFunction[], timeoutSeconds: number) {
    this.#functions = functions;
    this.#timeoutSeconds = timeoutSeconds;
  }

  async list(): Promise<Listing> {
    const functions = this.#functions.map(({ name, description, parameters }) => ({
      name,
      description,
      parameters: z.toJSONSchema(parameters, { io: "input", unrepresentable: "any" }),
    }));
    return { functions };
  }

  async check(): Promise<string> {
    return (await this.list()).functions.map(({ name }) => name).join(", ");
  }

  open(): ToolSession {
    return { call: (call, signal) => this.#call(call, signal), close: async () => undefined };
  }

  async close(): Promise<void> {}

  /** A function that ignores its signal keeps running, but is no longer awaited. */
  async #call(call: Call, cancelled: AbortSignal): Promise<ToolResult> {
    const late = (): Error => new Error(`Timed out after ${this.#timeoutSeconds} seconds.`);
    try {
      const value = await withTimeout(this.#timeoutSeconds, late, [cancelled], (signal) => this.#run(call, signal));
      return { output: typeof value === "string" ? value : (JSON.stringify(value) ?? "Done."), failed: false };
    } catch (error) {
      cancelled.throwIfAborted();
      return { output: `Error: ${error instanceof Error ? error.message : String(error)}`, failed: true };
    }
  }

  async #run({ name, input }: Call, signal: AbortSignal): Promise<unknown> {
    const target = this.#functions.find((each) => each.name === name);
    if (target === undefined) throw new Error(`There is no function ${name}.`);
    const parsed = await target.parameters.safeParseAsync(JSON.parse(input.trim() || "{}"));
    if (!parsed.success) throw new Error(`The arguments do not fit.\n${z.prettifyError(parsed.error)}`);
    return target.run(parsed.data, { signal });
  }
}
