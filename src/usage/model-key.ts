/** Gateways put the provider before a model's name, as in `groq/openai/gpt-oss-20b`. */
export const modelKey = (model: string): string =>
  model
    .toLowerCase()
    .replace(/^.*\//, "")
    .replace(/[\s:_]/g, "-");
