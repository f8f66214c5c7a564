/** Conversations on disk, one JSON file each in the data folder's `chats`. */
import { randomBytes } from "node:crypto";
import { mkdir, rename, stat, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { glob } from "tinyglobby";
import { z } from "zod";
import { errorMessage, RuntimeError } from "../../errors.ts";
import type { ResponseRequest } from "../../index.ts";
import { readText } from "../../text-file.ts";

export type Items = Extract<ResponseRequest["input"], unknown[]>;

export const EFFORTS = ["low", "medium", "high"] as const;

/** Under the Responses API's names. */
const SAMPLING = z
  .object({
    temperature: z.number(),
    top_p: z.number(),
    top_k: z.number(),
    seed: z.number(),
    presence_penalty: z.number(),
    frequency_penalty: z.number(),
    max_output_tokens: z.number(),
  })
  .partial();

const SAVED_CHAT = z.object({
  version: z.literal(1),
  id: z.string().regex(/^[0-9a-f]+$/),
  /** As `--model` takes it. */
  model: z.string(),
  /** The server that it was held with, if any. */
  url: z.string().optional(),
  /** As `--tools` named them. */
  tools: z.array(z.string()).optional(),
  system: z.string().optional(),
  effort: z.enum(EFFORTS),
  sampling: SAMPLING,
  /** Each has what the user said, and all that followed until the next thing that they said. */
  exchanges: z.array(z.object({ said: z.string(), items: z.custom<Items>(Array.isArray) })),
});

export type SavedChat = z.output<typeof SAVED_CHAT>;

const chatsFolder = (dataDir: string): string => join(dataDir, "chats");

export const newChatId = (): string => randomBytes(6).toString("hex");

/** The file is replaced in one step, so that a crash cannot leave half of it. */
export async function saveChat(dataDir: string, chat: SavedChat): Promise<void> {
  const path = join(chatsFolder(dataDir), `${chat.id}.json`);
  const draft = `${path}.${newChatId()}`;
  await mkdir(chatsFolder(dataDir), { recursive: true, mode: 0o700 });
  await writeFile(draft, JSON.stringify(chat), { mode: 0o600, flush: true });
  await rename(draft, path);
}

/** As JSON. Undefined if the file is not there, or cannot be read. */
export async function readSavedExchanges(dataDir: string, id: string): Promise<string | undefined> {
  const chat = await readChat({ path: join(chatsFolder(dataDir), `${id}.json`) }).catch(() => undefined);
  return chat && JSON.stringify(chat.exchanges);
}

export interface ChatFile {
  readonly id: string;
  readonly path: string;
  readonly changed: Date;
}

/** The latest first. */
export async function listChats(dataDir: string): Promise<ChatFile[]> {
  const paths = await glob("*.json", { cwd: chatsFolder(dataDir), absolute: true });
  const files = paths.map(async (path) => ({ id: basename(path, ".json"), path, changed: (await stat(path)).mtime }));
  return (await Promise.all(files)).sort((one, other) => other.changed.getTime() - one.changed.getTime());
}

export async function readChat({ path }: Pick<ChatFile, "path">): Promise<SavedChat> {
  try {
    return SAVED_CHAT.parse(JSON.parse(await readText(path)));
  } catch (error) {
    const reason = error instanceof z.ZodError ? z.prettifyError(error) : error;
    throw new RuntimeError({
      code: "invalid_value",
      problem: `${path} is no saved conversation: ${errorMessage(reason)}.`,
    });
  }
}

/** Without `id`, the latest. The start of an id is enough, if only one has it. */
export async function findChat(dataDir: string, id: string | undefined): Promise<SavedChat> {
  const [found, another] = (await listChats(dataDir)).filter((file) => file.id.startsWith(id ?? ""));
  if (found !== undefined && (id === undefined || another === undefined)) return readChat(found);
  const which = id === undefined ? "" : ` whose id begins with ${JSON.stringify(id)}`;
  const problem = `There is ${found ? "more than one" : "no"} saved conversation${which}.`;
  throw new RuntimeError({ code: "not_found", problem, remedy: "`runtime chat --resume` lists them." });
}
