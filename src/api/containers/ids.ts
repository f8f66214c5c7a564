import { randomBytes } from "node:crypto";
import { newId } from "../run/ids.ts";

/** It is longer than the id that a run gives its own container, so it can be recognized after its container has gone. */
export const newCreatedContainerId = (): string => newId("cntr") + randomBytes(8).toString("hex");

/** Whether `POST /v1/containers` gave this id. Any other id starts an empty container when it is first used. */
export const isCreatedContainerId = (id: string): boolean => /^cntr_[0-9a-f]{48}$/.test(id);
