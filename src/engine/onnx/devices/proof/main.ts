/** The process that tries a GPU. Its argument is the kind of device, and it prints the wrong cases' names as JSON. */
import { errorMessage } from "../../../../errors.ts";
import type { DeviceKind } from "../../../../weights/choose-export.ts";
import { findWrongCases } from "./compare.ts";

try {
  console.log(JSON.stringify(findWrongCases(process.argv[2] as DeviceKind)));
} catch (error) {
  console.error(errorMessage(error));
  process.exitCode = 1;
}
