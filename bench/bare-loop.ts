/**
 * The least that onnxruntime needs for a token: write one id, run a binding that was made beforehand, read one row.
 * It shares none of the engine's stepping, so whatever the engine adds to a step, or fails to capture, shows in a ratio.
 */
import { KvCache } from "../src/engine/onnx/plain/kv-cache.ts";
import { Session } from "../src/engine/onnx/session.ts";
import { readSignature } from "../src/engine/onnx/signature.ts";
import { InputBuffer, logitsBuffer } from "../src/engine/onnx/step-buffers.ts";
import { readGraph } from "../src/weights/read-graph.ts";

const CHUNK_TOKENS = 128;
/** A provider may run plainly a few times before it records. */
const WARM_UP_STEPS = 4;

export async function openBareLoop({ graphPath, stated, device, contextTokens, threads }) {
  const signature = readSignature(await readGraph(graphPath), stated);
  const open = (capture) => {
    const session = new Session({ graph: graphPath, device: device.kind, threads, capture });
    try {
      const stepperAfter = steppersOn(session, signature, contextTokens);
      // Only a step shows whether capture works.
      stepperAfter([]);
      return { stepperAfter, isCaptured: capture, close: () => session.close() };
    } catch (error) {
      session.close();
      throw error;
    }
  };
  try {
    if (device.kind !== "cpu") return open(true);
  } catch {
    // The provider cannot capture this graph. Any other fault will show again without.
  }
  return open(false);
}

function steppersOn(session, signature, contextTokens) {
  const cache = new KvCache(session, signature.cache, contextTokens);
  const inputs = signature.inputs.map((input) => new InputBuffer(input, contextTokens));
  const ids = inputs.find(({ name }) => name === "input_ids");
  const { vocabulary, element } = signature.logits;
  const row = logitsBuffer(signature, 1);
  const onBothSides = (data, shape, type) => {
    const host = session.own("Value", session.wrap(data, shape, type));
    return [[host], [session.isOnHost ? host : session.allocate(shape, type)]];
  };
  const [hostId, deviceId] = onBothSides(ids.words, [1, 1], ids.element);
  const [hostRow, deviceRow] = onBothSides(row, [1, 1, vocabulary], element);
  const bindingFor = (chunk, pastTokens) => {
    const binding = cache.newBinding();
    for (const input of inputs)
      session.bindHost(binding, "Input", { ...input, data: input.words, shape: input.write(chunk, pastTokens) });
    return binding;
  };
  let [filledTokens, recordings] = [0, 0];

  /**
   * Every step computes the position after `prompt`, so the mask never changes. Each prompt must begin as the one before
   * did, and ends the use of that one's stepper.
   */
  return (prompt) => {
    for (let at = filledTokens; at < prompt.length; at += CHUNK_TOKENS) {
      const prefill = bindingFor(prompt.slice(at, at + CHUNK_TOKENS), at);
      session.discard(prefill, "logits");
      session.run(prefill);
    }
    filledTokens = prompt.length;
    recordings += 1;
    const binding = bindingFor([0], prompt.length);
    session.bind(binding, "Input", "input_ids", deviceId[0]);
    session.bind(binding, "Output", "logits", deviceRow[0]);
    const step = (id) => {
      ids.words[0] = id;
      if (!session.isOnHost) session.copy(hostId, deviceId);
      session.run(binding, recordings);
      if (!session.isOnHost) session.copy(deviceRow, hostRow);
      return row;
    };
    for (let id = 0; id < WARM_UP_STEPS; id += 1) step(id);
    return step;
  };
}
