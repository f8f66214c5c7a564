export const MODEL = "gpt-oss-20b";
export const CONTEXT_TOKENS = 131_072;
