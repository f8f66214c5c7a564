import type { ModelConfig } from "./model-files.ts";
import type { OnnxGraph } from "./onnx-proto.ts";

/** What is known of a model before its weights are downloaded or converted. */
export interface ModelSize {
  /** Of the files that the engine will load. */
  readonly bytes: number;
  /** Only its shapes are read. With it, the memory that the model needs is planned as it will be at load. */
  readonly graph?: OnnxGraph;
  readonly stated?: ModelConfig;
}
