/** The turns of one WebSocket connection, apart from the socket itself. */
import { z } from "zod";
import { unixSeconds } from "../run/decode/common-fields.ts";
import { invalid, unsupported, validate, validateBody } from "../run/decode/fields.ts";
import type { KeyScope } from "../run/scope.ts";
import type { StoredItem } from "./input.ts";
import { RESPONSE_REQUEST } from "./request.ts";
import { launch, prepareResponse } from "./responses.ts";
import type { ResponseEvent } from "./wire.ts";

const ENVELOPE = z.object({
  type: z.literal("response.create", "expected response.create, which is the only message that is served"),
  generate: z.boolean().nullish(),
  background: z.literal(false, "a background response needs HTTP").nullish(),
  stream_id: unsupported("open a connection for each stream"),
});

export class SocketSession {
  /** The latest response, if it was not stored. Only this connection can continue it. */
  #latest: (NonNullable<KeyScope["unstored"]> & { release?(): void }) | undefined;

  /** Throws before its first event if the message cannot be served. `hangUp` cancels the run, which is still billed. */
  async *takeTurn(given: KeyScope, message: unknown, hangUp: AbortSignal): AsyncGenerator<readonly ResponseEvent[]> {
    const { generate } = validate(ENVELOPE, message);
    const request = await validateBody(RESPONSE_REQUEST, message);
    const scope = { ...given, unstored: this.#latest };
    // A continuation uses up the response that it names, even if it fails.
    if (request.previous_response_id === this.#latest?.id) this.close();

    if (generate === false) {
      if (request.conversation) throw invalid("conversation", "it cannot be used with generate: false");
      const { initial, context } = await prepareResponse(scope, request);
      this.#remember(scope, initial.id, [...context.earlier, ...context.input]);
      const response = { ...initial, status: "completed", completed_at: unixSeconds(scope.services.now()) } as const;
      yield [
        { type: "response.created", response: initial, sequence_number: 0 },
        { type: "response.completed", response, sequence_number: 1 },
      ];
      return;
    }
    const { frames, initial, context, outputItems, failure } = await launch(scope, request, hangUp);
    yield* frames;
    if (initial.store || failure() !== undefined) return;
    this.#remember(scope, initial.id, [...context.earlier, ...context.input, ...outputItems]);
  }

  /** Frees what the connection holds in memory. */
  close(): void {
    this.#latest?.release?.();
    this.#latest = undefined;
  }

  /** The items count towards the memory for bodies. Without room they are forgotten, and the client sends them again. */
  #remember({ memory, services }: KeyScope, id: string, all: readonly StoredItem[]): void {
    this.close();
    const items = all.slice(
      Math.max(
        all.findLastIndex(({ type }) => type === "compaction"),
        0,
      ),
    );
    const bytes = JSON.stringify(items).length;
    if (bytes > services.limits.conversationMb * 2 ** 20) return;
    try {
      memory?.add(bytes);
    } catch {
      return;
    }
    this.#latest = { id, items, release: memory?.keep() };
  }
}
