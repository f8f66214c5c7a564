/** A data folder and its exports, as the release with database format 1 wrote them with the `demo` model. */
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { packagePath } from "../../../src/package-path.ts";
import { temporaryFolder } from "../files.ts";

export const oldFile = (name) => packagePath(`test/store/fixtures/version-1/${name}`);

/** A key's secret, some ids, and what that release answered to a GET of some paths. */
export const OLD = JSON.parse(readFileSync(oldFile("facts.json"), "utf8"));

/** As that release printed it for the folder's 7 entries. One more round is open, and is the exports' 8th. */
export const OLD_HEAD = "12d5e01cc1896bb605ad79df083ea490ec3088c864bdbc05d274294ce8766bee";

export function oldFolder() {
  const folder = temporaryFolder();
  writeFileSync(join(folder, "runtime.sqlite"), gunzipSync(readFileSync(oldFile("runtime.sqlite.gz"))));
  return folder;
}
