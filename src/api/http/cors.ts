import type { Middleware } from "koa";

const PREFLIGHT_SECONDS: number = 600;

/**
 * Lets the pages of the listed origins call the API. A preflight carries no key, so it is answered before
 * authentication. The request itself still needs one, and cookies are never allowed.
 */
export const allowOrigins =
  (origins: readonly string[]): Middleware =>
  (context, next) => {
    const origin = context.get("origin");
    if (origins.length > 0) context.vary("origin");
    if (!origins.includes(origin)) return next();
    context.set({ "access-control-allow-origin": origin, "access-control-expose-headers": "*" });
    if (context.method !== "OPTIONS") return next();
    context.set({
      "access-control-allow-methods": "GET, POST, DELETE",
      // The SDKs send headers of their own, and `*` would not cover Authorization.
      "access-control-allow-headers": context.get("access-control-request-headers"),
      "access-control-max-age": String(PREFLIGHT_SECONDS),
    });
    context.status = 204;
    return undefined;
  };
