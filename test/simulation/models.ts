/** A server's models: one that is always loaded, or two that do not fit in the memory together. */
import { DeviceMemory } from "../../src/engine/on-demand/device-memory.ts";
import { OnDemandEngine } from "../../src/engine/on-demand/on-demand-engine.ts";
import { HarmonyFormat, harmonyEncoding } from "../../src/model/formats/harmony/harmony-format.ts";
import { startEngine } from "./engine.ts";

export function startModels(world, settings, tokenizer, clientOf) {
  const { clock, chance, count, injects, expect } = world;
  const { modelNames, contextTokens, isDrafting, cacheRule, loadMs, failureRate } = settings;
  const memory = new DeviceMemory(3);
  /** The engines that hold memory, from the start of their load to the exit of their thread. */
  const loaded = new Set();
  const running = { loaded, isClosing: false };

  function start(name) {
    const started = startEngine(world, settings, tokenizer, (prompt) => {
      const client = clientOf(prompt);
      expect(client.model === name, "A prompt went to another model than its request named.");
      return client;
    });
    started.worker.once("exit", () => loaded.delete(started));
    expect(loaded.add(started).size === 1, "Two models are loaded that do not fit together.");
    return started;
  }

  async function load(name) {
    const started = start(name);
    await clock.sleep(chance.between(0, loadMs));
    if (injects("failed load", 3 * failureRate)) {
      loaded.delete(started);
      throw new Error("The simulated load failed.");
    }
    const { engine } = started;
    const close = engine.close.bind(engine);
    engine.close = async () => {
      // At a shutdown, the command that stops a job may still be on its way.
      if (!running.isClosing) {
        count("unloaded model");
        expect(engine.fault !== undefined || !started.isGenerating(), "A model is unloaded while it generates.");
      }
      await close();
    };
    return engine;
  }

  const newEngine = (name) =>
    modelNames.length === 1
      ? start(name).engine
      : new OnDemandEngine({ name, memory, bytes: 2, contextTokens, isDrafting, start: () => load(name) });
  const models = modelNames.map((name) => ({
    ...{ names: [], cacheRule, placement: { device: "cpu" } },
    model: {
      ...{ name, engine: newEngine(name), tokenizer, grammars: { close: async () => {} } },
      format: new HarmonyFormat(harmonyEncoding(tokenizer), undefined),
      sampling: { temperature: 1, topP: 1, topK: 0 },
    },
  }));
  return Object.assign(running, { models });
}
