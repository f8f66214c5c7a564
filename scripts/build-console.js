// Bundles the console into dist/console/. `npm run typecheck` checks its types.
import { readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const { metafile } = await build({
  entryPoints: ["main.tsx", "index.html", "icon.svg"].map((file) => `src/console/${file}`),
  outdir: "dist/console",
  loader: { ".html": "copy", ".svg": "copy" },
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2023",
  metafile: true,
  logLevel: "warning",
});

// The bundle is a copy of these packages, so it comes with their licences.
const bundled = Object.keys(metafile.inputs).flatMap((path) => /node_modules\/([^/]+)/.exec(path)?.[1] ?? []);
const licences = [...new Set(bundled)]
  .sort()
  .map((name) => `${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`)}`);
writeFileSync("dist/console/LICENSES.txt", licences.join("\n\n"));
