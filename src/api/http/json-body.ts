import { StringDecoder } from "node:string_decoder";
import { errorMessage, RuntimeError } from "../../errors.ts";
import { MAX_JSON_DEPTH, measureJson } from "../../parse-json.ts";
import { type BodyFormat, bodyTooLarge } from "./bodies.ts";

const SETTING: string = "limits.bodyMb";
/** One part for every eight bytes. An empty object takes 3 bytes to send, and about 60 in memory. */
const PARTS_PER_MB: number = 2 ** 17;

export const jsonBody = (limitMb: number): BodyFormat => ({
  setting: SETTING,
  limitMb: () => limitMb,
  async parse(chunks, context): Promise<unknown> {
    // A web page can post other content types to a local server without a CORS preflight.
    if (!context.is("application/json") || context.request.length === 0) {
      const remedy = "Send a JSON body with the header Content-Type: application/json.";
      throw new RuntimeError({ code: "invalid_json", problem: "The request has no body marked as JSON.", remedy });
    }
    try {
      // Decode chunk by chunk, so that a large body does not block other streams.
      const decoder = new StringDecoder();
      let text = "";
      for await (const chunk of chunks) text += decoder.write(chunk);
      // Windows tools begin a file with a byte order mark.
      return parseWithinLimits((text + decoder.end()).replace(/^\uFEFF/, ""), Math.ceil(limitMb * PARTS_PER_MB));
    } catch (error) {
      if (error instanceof RuntimeError) throw error;
      throw new RuntimeError({ code: "invalid_json", problem: `The body is not valid JSON: ${errorMessage(error)}.` });
    }
  },
});

/** Checks depth and size before parsing, since parsing allocates the whole value. */
function parseWithinLimits(text: string, maxParts: number): unknown {
  const { depth, parts } = measureJson(text);
  if (depth > MAX_JSON_DEPTH) {
    const problem = `The body is nested ${depth} levels deep, and the limit is ${MAX_JSON_DEPTH}.`;
    throw new RuntimeError({ code: "invalid_json", problem, remedy: "Flatten it." });
  }
  if (parts > maxParts)
    throw bodyTooLarge(
      `The body has ${parts} objects, lists, keys and strings, and the limit is ${maxParts}.`,
      SETTING,
    );
  return JSON.parse(text);
}
