import type { Logger } from "pino";
import type { Agent } from "../agent/agent.ts";
import type { Placement } from "../engine/onnx/placement.ts";

/** An entry of `GET /v1/models`. */
export interface ModelCard {
  id: string;
  object: "model";
  created: number;
  owned_by: string;
  context_window: number;
  /** The built-in tools that a request may ask for. */
  builtin_tools: string[];
  /** False when the model's prompt format has no place for tools, so that they can only be described to it. */
  native_tools: boolean;
  placement: Placement;
}

/** What the APIs are served from. */
export interface Backend {
  readonly agent: Agent;
  readonly card: ModelCard;
  readonly log: Logger;
  now(): Date;
}

export const secondsOf = (date: Date): number => Math.floor(date.getTime() / 1000);

export function createBackend(agent: Agent, placement: Placement, log: Logger, now: () => Date): Backend {
  const { model, tools } = agent.parts;
  const card: ModelCard = {
    id: model.name,
    object: "model",
    created: secondsOf(now()),
    owned_by: "harmony-runtime",
    context_window: model.engine.contextTokens,
    builtin_tools: [...tools.keys()],
    native_tools: model.format.knowsTools,
    placement,
  };
  return { agent, card, log, now };
}
