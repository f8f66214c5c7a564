import { setFlagsFromString } from "node:v8";

/**
 * With memory to spare, V8 lets the heap grow to four times what is alive before it collects. This is for the whole
 * process, so the command sets it and the library does not.
 */
export const limitHeapGrowth = (): void => setFlagsFromString("--heap-growing-percent=50");
