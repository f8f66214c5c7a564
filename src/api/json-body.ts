import { bodyParser } from "@koa/bodyparser";
import type { Middleware } from "koa";
import { messageOf, RuntimeError } from "../errors.ts";
import { MAX_JSON_DEPTH, measureJson } from "../parse-json.ts";

/** One for every eight bytes. An empty object takes three bytes to send, and twenty times that to hold. */
const PARTS_PER_MB: number = 2 ** 17;

const tooLarge = (problem: string): RuntimeError =>
  new RuntimeError({ code: "body_too_large", problem, remedy: "Send less, or raise limits.bodyMb." });

const notJson = (error: unknown): RuntimeError =>
  new RuntimeError({ code: "invalid_json", problem: `The body is not valid JSON: ${messageOf(error)}.` });

export function jsonBody(limitMb: number): Middleware {
  // It is read as text, so that it can be measured before it is built.
  const read = bodyParser({
    enableTypes: ["text"],
    extendTypes: { text: ["application/json"] },
    textLimit: `${limitMb}mb`,
    onError(error: Error & { status?: number }): never {
      throw error.status === 413 ? tooLarge(`The body is larger than ${limitMb} MB.`) : notJson(error);
    },
  });
  return (context, next) => {
    // A web page can post any other type to a local server without the browser asking first.
    if (!context.is("application/json") || context.request.length === 0) {
      const remedy = "Send a JSON body with the header Content-Type: application/json.";
      throw new RuntimeError({ code: "invalid_json", problem: "The request has no body marked as JSON.", remedy });
    }
    return read(context, () => {
      context.request.body = parsed(context.request.rawBody ?? "", Math.ceil(limitMb * PARTS_PER_MB));
      // It would be kept for as long as the reply streams.
      context.request.rawBody = "";
      return next();
    });
  };
}

function parsed(text: string, maxParts: number): unknown {
  const { depth, parts } = measureJson(text);
  if (depth > MAX_JSON_DEPTH) {
    const problem = `The body is nested ${depth} levels deep, and the limit is ${MAX_JSON_DEPTH}.`;
    throw new RuntimeError({ code: "invalid_json", problem, remedy: "Flatten it." });
  }
  if (parts > maxParts)
    throw tooLarge(`The body has ${parts} objects, lists, keys and strings, and the limit is ${maxParts}.`);
  try {
    return JSON.parse(text);
  } catch (error) {
    throw notJson(error);
  }
}
