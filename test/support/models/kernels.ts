import { buildKernels } from "../../../src/engine/onnx/kernels/build.ts";
import { CPU } from "./decoder.ts";

/** With no C compiler they cannot be had, and their tests skip. TEST_KERNELS makes those fail instead. */
export const KERNELS = await buildKernels();
export const TESTS_KERNELS = KERNELS.path !== undefined || Boolean(process.env.TEST_KERNELS);
export const CPU_WITH_KERNELS = { ...CPU, kernels: KERNELS };
