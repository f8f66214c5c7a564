import type { Pointer } from "../c-api.ts";
import { Recording } from "../recording.ts";
import type { Logits } from "../sampling/logits.ts";
import type { Session } from "../session.ts";
import type { Signature } from "../signature.ts";
import { logitsBuffer, tensorBytes } from "../step-buffers.ts";
import { chunkOn, type Decoder, type Slice, type StepLimits, type Traffic } from "../stepper.ts";
import type { PackedAttention } from "./attention.ts";
import { int32Feed, logitRowIndices, tokenFeed, tokenPositions } from "./feeds.ts";
import { KeptWindows } from "./kept-windows.ts";
import { type PoolShape, paddedTokensOn } from "./pool-shape.ts";
import { ROWS_INPUT } from "./wanted-rows.ts";

/** Rows of logits for drafts, in addition to one row for each slot. */
export const DRAFT_ROWS: number = 48;
/** Each recording keeps activations of its own, and in a larger batch the launches that it saves count for less. */
const MAX_RECORDED_SLICES: number = 8;

/** Runs a packed graph: the tokens of many sequences in one step, with logits for the positions asked for. */
export class PackedDecoder implements Decoder {
  readonly chunkTokens: number;
  readonly limits: StepLimits;
  readonly poolTokens: number;
  lastTraffic: Traffic = { sentBytes: 0, readBytes: 0 };
  readonly #session: Session;
  readonly #signature: Signature;
  readonly #attention: PackedAttention;
  /** Undefined if no layer has a window. */
  readonly #windows: KeptWindows | undefined;
  readonly #binding: Pointer;
  readonly #logits: Logits;
  /** By the number of slices. */
  #recordings: Map<number, Recording> | undefined;

  constructor(session: Session, signature: Signature, attention: PackedAttention, shape: PoolShape) {
    const { slots, poolTokens, blocksPerWindow } = shape;
    this.chunkTokens = chunkOn(session).tokens;
    this.limits = { slices: slots, rows: slots + DRAFT_ROWS, paddedTokens: paddedTokensOn(session.device, shape) };
    this.poolTokens = poolTokens;
    this.#session = session;
    this.#signature = signature;
    this.#attention = attention;
    this.#windows = blocksPerWindow === 0 ? undefined : new KeptWindows(shape, attention);
    this.#binding = attention.newBinding(session);
    this.#logits = logitsBuffer(signature, this.limits.rows);
  }

  startReplaying(): void {
    this.#recordings = new Map();
  }

  step(slot: number, ids: readonly number[], pastTokens: number): Logits {
    return this.stepAll([{ slot, ids, pastTokens, rows: 1 }])[0]?.[0] as Logits;
  }

  stepAll(slices: readonly Slice[]): Logits[][] {
    const session = this.#session;
    const { experts } = this.#signature;
    const { vocabulary, element } = this.#signature.logits;
    // For more than one token, WebGPU reads the experts' routing back in mid-step, and replaying that crashes.
    const readsRoutingBack = session.device === "webgpu" && experts !== "none";
    const isRecordable = slices.length <= (readsRoutingBack ? 1 : MAX_RECORDED_SLICES);
    const recordings = isRecordable && slices.every(({ ids }) => ids.length === 1) ? this.#recordings : undefined;
    const rows = int32Feed(ROWS_INPUT, logitRowIndices(slices));
    this.#windows?.begin(slices);
    const feeds = [
      ...this.#signature.inputs.map(({ name, element: type }) =>
        tokenFeed(name, type, name === "input_ids" ? slices.flatMap(({ ids }) => ids) : tokenPositions(slices)),
      ),
      rows,
      ...this.#attention.begin(slices, recordings !== undefined),
    ];
    const logits = { name: "logits", data: this.#logits, shape: [1, rows.data.length, vocabulary], element };
    this.lastTraffic = {
      sentBytes: feeds.reduce((sum, { data }) => sum + data.byteLength, 0),
      readBytes: tensorBytes(logits.shape, element),
    };

    if (recordings === undefined) {
      for (const feed of feeds) session.bindHost(this.#binding, "Input", feed);
      session.bindHost(this.#binding, "Output", logits);
      session.run(this.#binding);
    } else {
      const { length } = slices;
      if (!recordings.has(length))
        recordings.set(length, new Recording(session, this.#attention.newBinding(session), feeds, logits, length));
      recordings.get(length)?.step(feeds);
    }
    let row = 0;
    const nextRow = (): Logits => this.#logits.subarray(row * vocabulary, ++row * vocabulary);
    return slices.map((slice) => Array.from({ length: slice.rows }, nextRow));
  }

  copyPrefix(from: number, to: number, tokens: number): number {
    return (this.#windows ?? this.#attention).copyPrefix(from, to, tokens);
  }

  resumableTokens(slot: number, tokens: number): number {
    return this.#windows?.resumableTokens(slot, tokens) ?? tokens;
  }
}
