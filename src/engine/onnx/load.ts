import { messageOf, RuntimeError } from "../../errors.ts";
import { readGraph } from "../../weights/read-graph.ts";
import { Decoder } from "./decoder.ts";
import { argmax } from "./sampler.ts";
import { type Placement, Session } from "./session.ts";
import { signatureOf } from "./signature.ts";

export interface LoadOptions {
  readonly graphPath: string;
  readonly stated: { readonly headSize?: number; readonly vocabulary?: number; readonly maxPositions?: number };
  readonly placement: Placement;
  /** The most that is wanted; the model may allow less. */
  readonly contextTokens: number;
  readonly threads: number;
}

export interface LoadedDecoder {
  readonly decoder: Decoder;
  readonly contextTokens: number;
  readonly vocabulary: number;
  close(): void;
}

/** Checks a graph, loads it and runs one step, so that a model that cannot run fails here and not in a request. */
export async function loadDecoder(options: LoadOptions): Promise<LoadedDecoder> {
  const { graphPath, stated } = options;
  const signature = signatureOf(await readGraph(graphPath), stated);
  const contextTokens = Math.min(options.contextTokens, signature.maxPositions, stated.maxPositions ?? Infinity);
  let session: Session | undefined;
  try {
    session = new Session(graphPath, options.placement, options.threads);
    const decoder = new Decoder(session, signature, contextTokens);
    argmax(decoder.step(0, [0, 0], 0));
    return { decoder, contextTokens, vocabulary: signature.logits.vocabulary, close: session.close.bind(session) };
  } catch (error) {
    session?.close();
    throw new RuntimeError({
      code: "model_unsupported",
      problem: `onnxruntime cannot run ${graphPath}: ${messageOf(error)}`,
      remedy: "Check that the export is whole and was made for this device.",
    });
  }
}
