import { describe, expect, test } from "vitest";
import { FAULTS } from "./faults.ts";
import { newMachine } from "./machine.ts";

describe("the check fails when", () => {
  for (const fault of FAULTS) {
    test(fault.name, async () => {
      const machine = newMachine({ fault, variables: fault.variables });
      await expect(fault.scenario(machine)).rejects.toThrow(fault.foundAs);
    });
  }
});
