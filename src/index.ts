/// <reference types="node" preserve="true" />
import type * as wire from "./api/responses/wire.ts";

export type { LocalFunction } from "../tools/functions.ts";
export { defineFunction } from "../tools/functions.ts";
export type { ResponseRequest } from "./api/responses/request.ts";
export type { Server } from "./api/server.ts";
export { RuntimeError } from "./errors.ts";
export type { CallOptions, Runtime, RuntimeOptions } from "./runtime/library.ts";
export { createRuntime, serve } from "./runtime/library.ts";

/** `Unknown` is `null` for a remote engine, which may leave a round's counts unknown. The built-in one never does. */
export type ModelResponse<Unknown extends null = never> = wire.ModelResponse<Unknown>;
export type ResponseEvent<Unknown extends null = never> = wire.ResponseEvent<Unknown>;
