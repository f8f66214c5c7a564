/** Converts the checkpoint into models/demo. */
import { packagePath } from "../../src/package-path.ts";
import { convertCheckpoint } from "../../src/weights/convert/convert.ts";

// Training leaves the matrices on four-bit levels. With the rest in float32, demo computes what the checkpoint does.
await convertCheckpoint(packagePath("training/demo/checkpoint"), packagePath("models/demo"), "int4", {
  headBits: 4,
  embeddingBits: "float",
  accuracyLevel: 1,
});
