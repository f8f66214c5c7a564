import type { OutputItem } from "./wire.ts";

/** Adds `output_text` as OpenAI's SDKs do: the text of all messages, joined. It is not sent or stored. */
export function withOutputText<Response extends { readonly output: readonly OutputItem[] }>(
  response: Response,
): Response & { output_text: string } {
  const parts = response.output.flatMap((item) => (item.type === "message" ? item.content : []));
  return { ...response, output_text: parts.map(({ text }) => text).join("") };
}
