/** What `GET /v1/runs` sends, and what `runtime runs --json` prints. docs/runs.md describes it. */
import type { RoundMessage } from "../../audit/runs/record.ts";
import type { RoundParts } from "../../audit/runs/round-parts.ts";
import type { RunSummary } from "../../audit/runs/summary.ts";
import type { OutputSpan } from "../../model/round-text.ts";
import type { Entry } from "../../store/entry.ts";
import type { ModelResponse } from "../responses/wire.ts";

export interface ListedRun extends Omit<RunSummary, "status"> {
  /** That of the caller's stored response, or else what the ledger shows. */
  readonly status: ModelResponse["status"] | RunSummary["status"];
  /** The start of the request's last input. Null if the caller has no stored response for it. */
  readonly title: string | null;
}

export interface WireSpan {
  readonly text: string;
  readonly tokens: number;
  readonly control?: true;
  /** In output only. */
  readonly part?: OutputSpan["part"];
}

export interface WireRoundText {
  readonly messages: readonly RoundMessage[];
  readonly kept_spans: number;
  readonly prompt: readonly WireSpan[];
  readonly cached_characters: number;
  readonly output: readonly WireSpan[];
  readonly exact: boolean;
}

export interface WireRound {
  readonly entry: Entry;
  readonly parts: RoundParts;
  readonly text: WireRoundText | null;
}

export interface WireRun extends ListedRun {
  readonly response:
    | (Pick<ModelResponse, "status" | "error" | "incomplete_details" | "answer_forced"> & {
        readonly previous_response_id: string | null;
      })
    | null;
  /** The stored response's output, where its rounds have no text. */
  readonly messages: readonly RoundMessage[] | null;
  readonly rounds: readonly WireRound[];
}
