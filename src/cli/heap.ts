import { setFlagsFromString } from "node:v8";

/**
 * With memory to spare, V8 lets the heap grow to four times its live size before it collects. The flag affects the
 * whole process, so the CLI sets it and the library does not.
 */
export const limitHeapGrowth = (): void => setFlagsFromString("--heap-growing-percent=50");
