/** What a protocol gives a transport. */
import type { Problem } from "../../errors.ts";
import type { KeyScope } from "./scope.ts";

export interface UnstreamedReply {
  /** An object to serialize, or JSON text. */
  readonly body: object | string;
  /** Why the run failed. The body still has its output and usage, since the rounds that did run were paid for. */
  readonly problem?: Problem;
}

/** How a protocol writes its frames to a stream. */
export interface StreamSyntax<Frame> {
  textOf(frame: Frame): string;
  readonly keepAlive: string;
  readonly endMarker: string;
}

/** An accepted run. Any later failure is reported in its frames. */
export interface Exchange<Frame> extends StreamSyntax<Frame> {
  readonly isStreamed: boolean;
  readonly omittedTools?: readonly string[];
  /** The keywords of a response format that is not strict, which cannot be enforced. */
  readonly unenforced?: readonly string[];
  readonly frames: AsyncIterable<readonly Frame[]>;
  /** Builds the unstreamed reply from `frames`, so that it cannot differ from the streamed one. */
  fold(): Promise<UnstreamedReply>;
}

export type StartExchange<Frame> = (scope: KeyScope, body: unknown, hangUp: AbortSignal) => Promise<Exchange<Frame>>;

export const SSE_KEEP_ALIVE: string = ": keep-alive\n\n";
export const SSE_DONE: string = "data: [DONE]\n\n";
export const toSseEvent = (event: { readonly type: string }): string =>
  `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`;
