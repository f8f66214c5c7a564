/** The Try view's conversation. Each turn is a stored response, so it has a page under Runs. */
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { ModelResponse } from "../../api/responses/wire.ts";
import type { WireRun } from "../../api/runs/wire.ts";
import { ApiError, callApi, fetchJson } from "../api.ts";
import { readStored, writeStored } from "../tab-storage.ts";
import { applyEvent, streamEvents } from "./stream.ts";
import { type ChatTurn, findLatestResponse, type SavedTurn, toSavedTurn, type UserInput } from "./turns.ts";

/** These items have a call's result, which is sent only once its round is in the ledger. */
const RESULT_ITEMS: readonly string[] = ["code_interpreter_call", "web_search_call", "mcp_call", "shell_call_output"];

const CONNECTION_LOST: string = "The connection was lost before the answer ended.";

export interface TryConversation {
  readonly turns: readonly ChatTurn[];
  /** `settings` are fields of the request. */
  send(input: UserInput, settings: object): Promise<void>;
  stop(): void;
  clear(): void;
}

async function toItem(input: UserInput, signal: AbortSignal): Promise<object> {
  if ("approvalId" in input)
    return { type: "mcp_approval_response", approval_request_id: input.approvalId, approve: input.isApproved };
  const content: object[] = [];
  for (const file of input.files) {
    const body = new FormData();
    body.set("file", file);
    const { id } = await fetchJson<{ id: string }>("files", { method: "POST", body, signal });
    content.push({ type: "input_file", file_id: id });
  }
  return { role: "user", content: [...content, { type: "input_text", text: input.text }] };
}

/** Reads a run's rounds again on each call. Calls that come during a read share the next one. */
function createRunReader(onRun: (run: WireRun) => void): (id: string) => void {
  let reading: Promise<unknown> = Promise.resolve();
  let isQueued = false;
  return (id) => {
    if (isQueued) return;
    isQueued = true;
    reading = reading.then(() => {
      isQueued = false;
      // A run that was stopped before its first round has none. Any other failure shows in the turn itself.
      return fetchJson<WireRun>(`runs/${id}`).then(onRun, Boolean);
    });
  };
}

/** A reload hangs up on a turn that is running. */
async function readTurnAgain({ responseId }: SavedTurn): Promise<Partial<ChatTurn>> {
  if (responseId === undefined) return { error: new Error("This turn got no reply.") };
  try {
    const response = await fetchJson<ModelResponse>(`responses/${responseId}`);
    return { response, error: response.status === "in_progress" ? new Error(CONNECTION_LOST) : undefined };
  } catch (error) {
    return { error: error as Error };
  }
}

export function useConversation(): TryConversation {
  const [turns, setTurns] = useState<readonly ChatTurn[]>(() =>
    (readStored<SavedTurn[]>("turns") ?? []).map((turn) => ({ ...turn, isRunning: true })),
  );
  const running = useRef<{ controller: AbortController; id?: string } | undefined>(undefined);
  const changeTurn = (input: ChatTurn["input"], changes: Partial<ChatTurn>): void =>
    setTurns((all) => all.map((turn) => (turn.input === input ? { ...turn, ...changes } : turn)));

  async function restore(turn: SavedTurn): Promise<void> {
    changeTurn(turn.input, { ...(await readTurnAgain(turn)), isRunning: false });
    if (turn.responseId !== undefined) createRunReader((run) => changeTurn(turn.input, { run }))(turn.responseId);
  }
  useEffect(() => {
    for (const turn of turns) void restore(turn);
  }, []);
  useLayoutEffect(() => writeStored("turns", turns.map(toSavedTurn)), [turns.length, turns.at(-1)?.responseId]);

  async function send(input: UserInput, settings: object): Promise<void> {
    const change = (changes: Partial<ChatTurn>): void => changeTurn(input, changes);
    const latest = findLatestResponse(turns);
    const readRun = createRunReader((run) => change({ run }));
    const current: typeof running.current = { controller: new AbortController() };
    const { signal } = current.controller;
    running.current = current;
    setTurns((all) => [...all, { input, isRunning: true }]);
    let response: ModelResponse | undefined;
    try {
      const request = { ...settings, input: [await toItem(input, signal)], previous_response_id: latest?.id };
      for await (const event of streamEvents(request, signal)) {
        response = applyEvent(response, event);
        current.id = response?.id;
        change({ response, responseId: response?.id });
        if (event.type === "response.output_item.done" && RESULT_ITEMS.includes(event.item.type) && current.id)
          readRun(current.id);
      }
      if (response?.status === "in_progress") throw new Error("The stream ended early.");
    } catch (error) {
      const message = signal.aborted ? "Stopped." : CONNECTION_LOST;
      change({ error: error instanceof ApiError ? error : new Error(message) });
    }
    if (current.id !== undefined) readRun(current.id);
    change({ isRunning: false });
  }

  /** Cancelling by id keeps the stream open, so its last event still says what was billed. */
  function stop(): void {
    const { controller, id } = running.current ?? {};
    if (id === undefined) controller?.abort();
    else callApi(`responses/${id}/cancel`, { method: "POST" }).catch(() => controller?.abort());
  }

  function clear(): void {
    running.current?.controller.abort();
    setTurns([]);
  }
  return { turns, send, stop, clear };
}
