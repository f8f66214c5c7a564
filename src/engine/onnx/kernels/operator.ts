import { ELEMENT, encodeMessage, type SealedNode } from "../../../weights/onnx-proto.ts";
import { addressOf, Ort, type Pointer } from "../c-api.ts";
import { ANY_ELEMENT, CustomOperator } from "../custom-operator.ts";
import type { Device } from "../devices/device.ts";
import { loadLibrary, type NativeLibrary } from "../native-library.ts";
import { integer } from "../packed/graph-editor.ts";
import { API_POSITIONS, encodeStruct, MAX_INPUTS, NODE, SETTINGS_STRUCT } from "./structs.ts";
import { WeightFiles } from "./weight-files.ts";

export const OPERATOR_DOMAIN: string = "harmony-runtime.kernels";
const OPERATOR_NAME: string = "Kernel";

/** What one node of a graph is to compute. */
export interface KernelCall {
  readonly kernel: keyof typeof SETTINGS_STRUCT;
  readonly settings: object;
  /** The values that it reads at each step. Weights are in the settings. */
  readonly inputs: readonly string[];
  /** The last dimension of the first input. 0 if that has one id for each token instead. */
  readonly inputWidth: number;
  readonly outputWidth: number;
}

/** The one operator through which a session runs our kernels. A step never leaves native code for it. */
export class KernelOperator {
  readonly files: WeightFiles;
  readonly #ort: Ort = new Ort();
  readonly #library: NativeLibrary;
  readonly #operator: CustomOperator;
  /** The kernels keep the addresses of these. */
  readonly #nodes: { readonly node: Uint8Array; readonly settings: Uint8Array }[] = [];

  /** Undefined for a device without kernels. */
  static open({ kernels }: Device): KernelOperator | undefined {
    return kernels?.path === undefined ? undefined : new KernelOperator(kernels.path);
  }

  private constructor(libraryPath: string) {
    this.#library = loadLibrary(libraryPath);
    this.files = new WeightFiles(this.#library);
    this.#operator = new CustomOperator({
      domain: OPERATOR_DOMAIN,
      name: OPERATOR_NAME,
      inputElement: ANY_ELEMENT,
      outputElement: ELEMENT.float32,
      inputs: MAX_INPUTS,
      createKernel: (info) => this.#findNode(info),
      compute: this.#library.symbol("compute_node"),
    });
  }

  get domain(): Pointer {
    return this.#operator.domain;
  }

  /** Returns the node for the graph. Nothing but its number is read from there, so a file cannot name an address. */
  makeNode({ kernel, inputs, inputWidth, outputWidth, ...call }: KernelCall, output: string): SealedNode {
    const settings = encodeStruct(SETTINGS_STRUCT[kernel], call.settings);
    const node = encodeStruct(NODE, {
      api: Object.values(API_POSITIONS).map((position) => this.#ort.functionAt(position)),
      kernel: this.#library.symbol(kernel),
      settings: addressOf(settings),
      inputs: inputs.length,
      inputWidth,
      outputWidth,
    });
    const number = this.#nodes.push({ node, settings }) - 1;
    return {
      name: `${kernel}/${number}`,
      op: OPERATOR_NAME,
      domain: OPERATOR_DOMAIN,
      inputs: [...inputs],
      outputs: [output],
      attributes: [encodeMessage("Attribute", integer("node", number))],
    };
  }

  /** After the session has closed. */
  close(): void {
    this.#operator.close();
    this.files.close();
  }

  #findNode(info: Pointer): Pointer {
    const number = new BigInt64Array(1);
    this.#ort.call("KernelInfoGetAttribute_int64", info, "node", number);
    const found = this.#nodes[Number(number[0])];
    if (found === undefined) throw new Error(`There is no kernel number ${number[0]}.`);
    return addressOf(found.node);
  }
}
