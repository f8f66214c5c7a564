import type { Channel } from "../../harmony/message.ts";
import type { Callee, Conversation, Turn } from "../model/conversation.ts";
import { invalid } from "./fields.ts";

/** Gathers a request's messages as turns, in the one way that gives every API the same prompt for the same history. */
export class History {
  readonly #instructions: string[] = [];
  /** A call and its results make one group. The format has no call ids, so only their order can pair them. */
  readonly #groups: Turn[][] = [];
  /** Some servers give parallel calls one id. Their results are then taken in order. */
  readonly #calls: Map<string, { readonly callee: Callee; readonly group: Turn[] }[]> = new Map();

  /** Leading ones become the instructions. Later ones stay in place, where they do not disturb the cache. */
  instruct(text: string | null | undefined): void {
    if (!text) return;
    if (this.#groups.length === 0) this.#instructions.push(text);
    else this.#groups.push([{ kind: "developer", text }]);
  }

  user(text: string): void {
    this.#groups.push([{ kind: "user", text }]);
  }

  assistant(channel: Channel, text: string | null | undefined): void {
    if (text) this.#groups.push([{ kind: "assistant", channel, text }]);
  }

  call(id: string, callee: Callee, text: string): void {
    const group: Turn[] = [{ kind: "call", callee, text }];
    const namesakes = this.#calls.get(id) ?? [];
    const last = namesakes.at(-1)?.group;
    if (last?.length === 1 && last === this.#groups.at(-1)) namesakes.push({ callee, group });
    else this.#calls.set(id, [{ callee, group }]);
    this.#groups.push(group);
  }

  builtinCall(callee: Callee, input: string, output: string): void {
    this.#groups.push([
      { kind: "call", callee, text: input },
      { kind: "result", callee, text: output },
    ]);
  }

  result(id: string, text: string, param: string): void {
    const calls = this.#calls.get(id) ?? [];
    const call = calls.length > 1 ? calls.shift() : calls[0];
    if (call === undefined) throw invalid(param, `no earlier call has the id ${JSON.stringify(id)}`);
    call.group.push({ kind: "result", callee: call.callee, text });
  }

  get gathered(): Pick<Conversation, "instructions" | "turns"> {
    return { instructions: this.#instructions.join("\n\n") || undefined, turns: this.#groups.flat() };
  }
}
