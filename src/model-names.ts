/** What a model's name says of which model it is. Servers and providers each spell a name their own way. */

const GPT_OSS: RegExp = /gpt[-_ ]?oss[-_: ](safeguard[-_: ])?(1?20b)(?![a-z\d])/gi;
const FAMILY: RegExp =
  /(?<![a-z])(?:gpt-?oss|gpt(?=-?\d)|llama|qwen|claude|gemini|gemma|mi[sx]tral|deepseek|kimi|glm|grok|phi|smollm|minimax)(?![a-z])/g;
/** A count of parameters, such as 8b, 1.7b or 135m. */
const SIZE: RegExp = /(?<![a-z\d.])(?:\d+(?:\.\d+)?b|\d{2,3}m)(?![a-z\d])/g;

/** For `openai.gpt-oss-120b-1:0`, `gpt-oss:120b` or a path through such a folder, it is `gpt-oss-120b`. */
export function identifyGptOss(name: string): string | undefined {
  const [, safeguard, size] = [...name.matchAll(GPT_OSS)].at(-1) ?? [];
  return size && `gpt-oss-${safeguard ? "safeguard-" : ""}${size.toLowerCase()}`;
}

/** The name that a server's model is billed under. A file's path is cut to its name. */
export const toBilledName = (name: string): string =>
  identifyGptOss(name) ?? (/^[/.~]|\.gguf$/i.test(name) ? name.replace(/^.*[/\\](?=.)|\.gguf$|\/$/gi, "") : name);

const listTraits = (name: string, trait: RegExp): string[] =>
  (modelKey(toBilledName(name)).match(trait) ?? []).map((each) => each.replace("-", ""));

export const isTellingName = (name: string): boolean =>
  [FAMILY, SIZE].some((trait) => listTraits(name, trait).length > 0);

/** True only if the names show it, by their families or sizes. An arbitrary name may stand for any model. */
export function areOtherModels(first: string, second: string): boolean {
  const [firstGptOss, secondGptOss] = [identifyGptOss(first), identifyGptOss(second)];
  if (firstGptOss !== undefined && secondGptOss !== undefined) return firstGptOss !== secondGptOss;
  return [FAMILY, SIZE].some((trait) => {
    const [ofFirst, ofSecond] = [listTraits(first, trait), listTraits(second, trait)];
    return ofFirst.length > 0 && ofSecond.length > 0 && !ofFirst.some((each) => ofSecond.includes(each));
  });
}

/** The same for a model and its dated snapshot, whoever's prefix or routing suffix they have. */
export const toUndatedKey = (name: string): string =>
  modelKey(toBilledName(name).replace(/:[a-z]+$/, "")).replace(/[-@](?:\d{4}-?\d\d-?\d\d|latest)$/, "");

/** Gateways put the provider before a model's name, as in `groq/openai/gpt-oss-20b`. */
export const modelKey = (model: string): string =>
  model
    .toLowerCase()
    .replace(/^.*\//, "")
    .replace(/[\s:_]/g, "-");

/** A name without the prefix and the tag that Bedrock, Ollama, OpenRouter and gateways give it. */
const toBareKey = (name: string): string =>
  modelKey(name.replace(/^openai\.|(?:-\d:\d|:latest|:free|-maas)$/gi, "")).replace(/^gpt-oss$/, "gpt-oss-20b");

/** True for `openai/gpt-oss-20b` and `gpt-oss:20b`, but not for a fine-tune whose name only contains the model's. */
export const spellsModel = (name: string, served: string): boolean => toBareKey(name) === toBareKey(served);
