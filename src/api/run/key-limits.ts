import { RuntimeError } from "../../errors.ts";
import type { Key } from "../../store/keys.ts";
import type { KeyScope, Services } from "./scope.ts";
import { httpStatus } from "./wire-errors.ts";

/** Call before a run's body is read. Each round checks the limits again, against its own prompt. */
export async function checkKeyLimits(
  services: Services,
  key: Key | undefined,
  models: readonly string[],
): Promise<void> {
  if (key === undefined) return;
  await services.meter.checkKey(key, models).catch((error: unknown) => {
    countRefusal(services, key.name, error);
    throw error;
  });
}

/** Call before anything is spent on a request that will store something. */
export async function checkStorageRoom({ services, key, storage }: KeyScope, neededBytes?: number): Promise<void> {
  await storage.checkRoom(neededBytes).catch((error: unknown) => {
    countRefusal(services, key, error);
    throw error;
  });
}

/** Counts the error if it is the refusal of a key's request by one of its limits. */
export function countRefusal({ refusals, now }: Services, key: string | null, error: unknown): void {
  if (key !== null && error instanceof RuntimeError && httpStatus(error) === 429)
    refusals.count(key, error.code, now());
}
