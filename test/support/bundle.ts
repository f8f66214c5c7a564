import { join, relative, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { build } from "esbuild";
import { packagePath } from "../../src/package-path.ts";

/** Bundles only what is under test/ and bench/. The product is imported from dist/, as it is shipped. */
const builtProduct = {
  name: "built product",
  setup: (bundler) =>
    bundler.onResolve({ filter: /./ }, ({ path, resolveDir, kind }) => {
      if (kind === "entry-point") return undefined;
      if (!path.startsWith(".")) return { external: true, path: import.meta.resolve(path) };
      const file = relative(packagePath("."), resolve(resolveDir, path));
      if (/^(test|bench)/.test(file)) return undefined;
      return { external: true, path: pathToFileURL(packagePath(join("dist", file.replace(/\.ts$/, ".js")))).href };
    }),
};

/** Makes such a script one that plain Node can run. tsx would start slower, and add a thread to its memory. */
export const bundle = (script, outfile) =>
  build({
    entryPoints: [packagePath(script)],
    outfile,
    bundle: true,
    format: "esm",
    platform: "node",
    plugins: [builtProduct],
  });
