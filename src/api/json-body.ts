import { bodyParser } from "@koa/bodyparser";
import type { Middleware } from "koa";
import { messageOf, RuntimeError } from "../errors.ts";

export function jsonBody(limitMb: number): Middleware {
  const parse = bodyParser({
    enableTypes: ["json"],
    jsonLimit: `${limitMb}mb`,
    jsonStrict: false,
    onError(error: Error & { status?: number }): never {
      if (error.status === 413) {
        const remedy = "Send less, or raise limits.bodyMb.";
        throw new RuntimeError({ code: "body_too_large", problem: `The body is larger than ${limitMb} MB.`, remedy });
      }
      throw new RuntimeError({ code: "invalid_json", problem: `The body is not valid JSON: ${messageOf(error)}.` });
    },
  });
  return (context, next) => {
    // A web page can post any other type to a local server without the browser asking first.
    if (!context.is("application/json") || context.request.length === 0) {
      const remedy = "Send a JSON body with the header Content-Type: application/json.";
      throw new RuntimeError({ code: "invalid_json", problem: "The request has no body marked as JSON.", remedy });
    }
    return parse(context, next);
  };
}
