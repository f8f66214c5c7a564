/** Serves the console's files. They hold no data, so they need no key; the page asks for one. */
import { readFile } from "node:fs/promises";
import Router from "@koa/router";
import { packagePath } from "../../package-path.ts";

/** Each path, and the file that the build makes for it. */
const FILES: Readonly<Record<string, string>> = {
  "/console": "index.html",
  "/console/main.js": "main.js",
  "/console/main.css": "main.css",
  "/console/icon.svg": "icon.svg",
};

/** Pictures that a tool made are shown from `data:` URLs. Trusted Types forbid turning any text into markup. */
const POLICY: string = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "connect-src 'self'",
  "img-src 'self' data:",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join("; ");

export function pageRoutes(): Router {
  // The page's links are relative, so that it works under a proxy's prefix. A final slash would change what they mean.
  const router = new Router({ strict: true }).get("/console/", (context) => context.redirect("../console"));
  for (const [path, file] of Object.entries(FILES))
    router.get(path, async (context) => {
      context.body = await readFile(packagePath(`dist/console/${file}`));
      context.type = file;
      context.set({
        "content-security-policy": POLICY,
        "x-content-type-options": "nosniff",
        "referrer-policy": "no-referrer",
        "cache-control": "no-cache",
      });
    });
  return router;
}
