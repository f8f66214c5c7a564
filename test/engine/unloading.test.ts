import { expect, onTestFinished, vi } from "vitest";
import { DeviceMemory } from "../../src/engine/on-demand/device-memory.ts";
import { OnDemandEngine, TURN_MS } from "../../src/engine/on-demand/on-demand-engine.ts";
import { OnnxEngine } from "../../src/engine/onnx/onnx-engine.ts";
import { DEMO } from "../support/files.ts";
import { engineOptions } from "../support/models/decoder.ts";
import { collect } from "../support/scripted.ts";
import { slowTest } from "../support/slow.ts";

const GENERATION = { prompt: [9, 8, 7], maxTokens: 5, stopIds: [], sampling: { temperature: 0, topP: 1, topK: 0 } };

slowTest(
  "a client that has stopped reading keeps no model loaded, and can still read its tokens afterwards",
  async () => {
    const memory = new DeviceMemory(3);
    const [one, other] = ["one", "other"].map((name) => {
      const start = () => OnnxEngine.start(engineOptions(DEMO));
      return new OnDemandEngine({ name, memory, bytes: 2, contextTokens: 512, start });
    });
    onTestFinished(() => Promise.all([one.close(), other.close()]));
    const stalled = one.generate(GENERATION, new AbortController().signal);
    await stalled.next();

    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
    const waiting = collect(other.generate(GENERATION, new AbortController().signal));
    await vi.advanceTimersByTimeAsync(TURN_MS);
    vi.useRealTimers();
    const ids = (await waiting).flatMap((event) => event.ids ?? []);
    expect([one.isLoaded, ids.length]).toEqual([false, 5]);
    expect((await collect(stalled)).flatMap((event) => event.ids)).toEqual(ids);
  },
);
