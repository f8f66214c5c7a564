/** Gives a run's sandboxes the files of their container, and stores what the calls make of them. */
import { randomUUID } from "node:crypto";
import type { Call, InputFile, ToolResult } from "../../../tools/tool.ts";
import type { RunRequest } from "../../agent/request.ts";
import { type LoadedContainer, nameSession, type RunStore, type ToolRequest } from "../../agent/run-tools.ts";
import type { Turn } from "../../model/conversation.ts";
import type { ContainerFile, StoredContainer } from "../../store/containers.ts";
import type { Attachment } from "../files/attachments.ts";
import { readStoredFile } from "../files/read-stored.ts";
import { newId } from "../run/ids.ts";
import type { KeyScope } from "../run/scope.ts";
import { isCreatedContainerId } from "./ids.ts";
import { ARCHIVE_PATH, toUserPath, UNLISTED_FILE_MS } from "./paths.ts";
import { saveResult } from "./save-result.ts";

/** How long a container and a tool's output files are kept when the run itself is not stored. */
const UNSTORED_MS: number = 3_600_000;

export function withRunStore(scope: KeyScope, request: RunRequest, isStored: boolean = false): RunRequest {
  const { tools, source } = request;
  if (tools === undefined) return request;
  const turns = source.kind === "conversation" ? source.conversation.turns : [];
  return { ...request, tools: { ...tools, store: new StoredRunFiles(scope, tools, turns, isStored) } };
}

class StoredRunFiles implements RunStore {
  readonly revision: string = randomUUID();
  readonly #scope: KeyScope;
  readonly #request: ToolRequest;
  readonly #turns: readonly Turn[];
  readonly #isStored: boolean;
  /** What the first load of each session found. */
  readonly #entered: Map<string, Pick<LoadedContainer, "resumes" | "previousRevision">> = new Map();
  #hasPutInputs: boolean = false;

  constructor(scope: KeyScope, request: ToolRequest, turns: readonly Turn[], isStored: boolean) {
    this.#scope = scope;
    this.#request = request;
    this.#turns = turns;
    this.#isStored = isStored;
  }

  async load(sessionName: string): Promise<LoadedContainer> {
    const { containerId } = this.#request;
    if (containerId === undefined) return { resumes: this.#isInHistory(sessionName) ? "unsaved" : undefined };
    const entered = this.#entered.get(sessionName) ?? (await this.#enter(containerId, sessionName));
    this.#entered.set(sessionName, entered);
    if (!this.#hasPutInputs) await this.#putInputs(containerId);
    this.#hasPutInputs = true;
    // Read for each call, since a client may put a file in while the run goes on.
    return { ...entered, ...this.#toCallFiles(await this.#scope.files.containers.listFiles(containerId)) };
  }

  save(result: ToolResult): Promise<ToolResult> {
    return saveResult(this.#scope, result, this.#request.containerId, this.#lifetimeMs);
  }

  get #lifetimeMs(): number {
    return this.#isStored ? this.#scope.services.retentionMs : UNSTORED_MS;
  }

  #isInHistory(sessionName: string): boolean {
    const callees = this.#turns.flatMap((turn) => (turn.kind === "result" ? turn.callee : []));
    return callees.some((it) => it.kind === "builtin" && nameSession(it, this.#request.tools) === sessionName);
  }

  /** Records that this run uses the tool in the container, and renews the container. */
  async #enter(id: string, sessionName: string): Promise<Pick<LoadedContainer, "resumes" | "previousRevision">> {
    const { files, services } = this.#scope;
    const nowMs = services.now().getTime();
    const found = await files.containers.find(id);
    const fresh: Omit<StoredContainer, "active_ms" | "revision"> = {
      ...{ id, name: "auto", created_ms: nowMs },
      ...{ expires_ms: nowMs, idle_ms: null, tools: "[]" },
    };
    const before = found ?? fresh;
    const used: string[] = JSON.parse(before.tools);
    const lifetimeMs = before.idle_ms ?? (isCreatedContainerId(id) ? services.retentionMs : this.#lifetimeMs);
    await files.containers.put({
      ...before,
      active_ms: nowMs,
      expires_ms: Math.max(before.expires_ms, Math.round(nowMs + lifetimeMs)),
      revision: this.revision,
      tools: JSON.stringify([...new Set([...used, sessionName])]),
    });
    const previousRevision = found?.revision ?? undefined;
    if (used.includes(sessionName)) return { previousRevision, resumes: "saved" };
    return { previousRevision, resumes: this.#isInHistory(sessionName) ? "unsaved" : undefined };
  }

  /** A request brings the files of its whole history. One that the container was given before is not put in again. */
  async #putInputs(id: string): Promise<void> {
    const { files } = this.#scope;
    const inputs = (this.#request.files ?? []) as readonly Attachment[];
    if (inputs.length === 0) return;
    const given = new Map((await files.containers.listFiles(id)).map((path) => [path.name, path.input_identity]));
    const paths: ContainerFile[] = [];
    for (const input of inputs.filter(({ name, identity }) => given.get(name) !== identity)) {
      const fileId = input.fileId ?? (await this.#storeInline(id, input));
      paths.push({ ...toUserPath(input.name, fileId), input_identity: input.identity });
    }
    if (paths.length > 0) await files.containers.changeFiles(id, paths);
  }

  /** A client that asks for nothing to be stored sends the file again with its history. */
  async #storeInline(container_id: string, { name, read }: Attachment): Promise<string | null> {
    const bytes = this.#isStored ? await read() : undefined;
    if (bytes === undefined) return null;
    const facts = { id: newId("file"), name, purpose: "user_data", container_id };
    return (await this.#scope.files.add(facts, bytes, UNLISTED_FILE_MS)).id;
  }

  #toCallFiles(paths: readonly ContainerFile[]): Pick<Call, "files" | "container"> {
    const inputs = new Map(this.#request.files?.map((input) => [input.identity, input]));
    const toFile = ({ name, version, file_id, source, input_identity }: ContainerFile): InputFile => {
      const unstored = source === "user" && file_id === null ? inputs.get(input_identity ?? "") : undefined;
      return { name, identity: version, read: unstored?.read ?? (() => readStoredFile(this.#scope.files, file_id)) };
    };
    const present = paths.filter(({ is_removed }) => !is_removed).map(toFile);
    const deleted = paths.filter(({ is_removed, source }) => is_removed && source === "user").map(toFile);
    return {
      files: present.filter(({ name }) => name !== ARCHIVE_PATH),
      container: { deleted, archive: present.find(({ name }) => name === ARCHIVE_PATH) },
    };
  }
}
