import type { Pointer } from "../../c-api.ts";
import { CustomOperator, type OperatorDefinition } from "../../custom-operator.ts";

type Compute = (context: Pointer) => void;

export interface HostDefinition extends Pick<OperatorDefinition, "domain" | "name" | "inputs"> {
  /** Of every input, and of the output. */
  readonly element: number;
  /** Called for each node as the session loads. `info` is valid only meanwhile. */
  prepare(info: Pointer): Compute;
}

/** An operator that onnxruntime runs by calling back into this thread, in the middle of a step. */
export class HostOperator extends CustomOperator {
  constructor({ element, prepare, ...definition }: HostDefinition) {
    const computes: Compute[] = [];
    super({
      ...definition,
      inputElement: element,
      outputElement: element,
      // A kernel's address is its number, from 1.
      createKernel: (info) => computes.push(prepare(info)),
      compute: (kernel, context) => computes[kernel - 1]?.(context),
    });
  }
}
