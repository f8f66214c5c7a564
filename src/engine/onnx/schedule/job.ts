import type { Generation, PromptProgress, TokenScore } from "../../engine.ts";
import { adjust } from "../sampling/adjust.ts";
import type { Logits } from "../sampling/logits.ts";
import { type Sampler, seededRandom } from "../sampling/sampler.ts";
import type { Slice } from "../stepper.ts";
import { Drafter } from "./drafter.ts";
import type { Owner, Slot, SlotRequest } from "./slots.ts";

export interface Submission extends Omit<Generation, "guide"> {
  /** A guide stays on its own thread. A guided job is told what is allowed, before each token. */
  readonly isGuided?: boolean;
  /** The job of the same run's last round or choice. */
  readonly follows?: number;
}

export interface Drafts {
  proposed: number;
  accepted: number;
}

/** A guide's constraint on the next token. */
export interface TokenConstraint {
  readonly allowed: Uint32Array;
  /** The tokens that the guide expects next, since it allows no other text. */
  readonly forced?: readonly number[];
}

/** The last token is always computed, because its logits are not kept. For that reason a scored prompt reuses nothing. */
export const requestSlot = ({ cacheOwner, prompt, scoresPrompt, follows }: Submission): SlotRequest => ({
  owner: cacheOwner,
  sequence: prompt,
  reusableTokens: scoresPrompt ? 0 : prompt.length - 1,
  follows,
});

/**
 * A round that has been admitted. A draft is verified by sampling as usual at each position, and is accepted as long as the
 * samples equal it. So drafts change how many tokens a step yields, but never which token is drawn.
 */
export class Job {
  readonly id: number;
  readonly owner: Owner;
  /** Another job's, while this one is displaced. */
  slot: Slot;
  readonly submission: Submission;
  /** How much of the prompt its slot had when it was admitted. */
  readonly cachedTokens: number;
  /** Its first slot's, which any later one takes over. */
  readonly rewindPoints: readonly number[];
  readonly drafts: Drafts = { proposed: 0, accepted: 0 };
  permit: TokenConstraint | undefined;
  isFinished: boolean = false;
  /** The prompt and the output so far. What the slot lacks of it is still to be computed. */
  readonly #sequence: number[];
  readonly #random: () => number;
  readonly #drafter: Drafter | undefined;
  /** How often each id has been sampled. */
  readonly #generated: Map<number, number> = new Map();
  /** Computed and not yet sampled from. Each row but the first presumes one more token of the draft. */
  #rows: Logits[] = [];
  #draft: number[] = [];
  #reportedTokens: number = 0;
  /** How many positions of the prompt have scored the token after them, and the computed rows of the next ones. */
  #scoredTokens: number = 0;
  #promptRows: Logits[] = [];

  constructor(id: number, submission: Submission, slot: Slot, isDrafting: boolean) {
    this.id = id;
    this.owner = submission.cacheOwner;
    this.slot = slot;
    this.submission = submission;
    this.cachedTokens = slot.tokens.length;
    this.rewindPoints = slot.rewindPoints;
    this.#sequence = [...submission.prompt];
    this.#random = seededRandom(submission.sampling.seed);
    this.#drafter = isDrafting ? new Drafter(submission.hints) : undefined;
  }

  /** The cache tokens that it needs at its next step, or once its prompt has been computed. */
  get neededTokens(): number {
    return this.#sequence.length;
  }

  get pendingTokens(): number {
    return this.#sequence.length - this.slot.tokens.length;
  }

  get isDecoding(): boolean {
    return this.#sequence.length > this.submission.prompt.length;
  }

  /** It is decoding, and has not lost any of its cache. */
  get isStreaming(): boolean {
    return this.isDecoding && this.pendingTokens === 1;
  }

  /** Some of its prompt's tokens are still to be scored. */
  get isScoring(): boolean {
    return this.submission.scoresPrompt === true && this.#scoredTokens < this.submission.prompt.length - 1;
  }

  /** For a new slot, after it was displaced. */
  get slotRequest(): SlotRequest {
    const reusableTokens = this.isScoring ? this.#scoredTokens : this.#sequence.length - 1;
    return { owner: this.owner, sequence: this.#sequence, reusableTokens };
  }

  /** Without drafting, a step runs while the guide works. With it, the step waits for the guide's forced tokens. */
  get awaitsGuide(): boolean {
    const needsPermit = this.#rows.length > 0 || (this.isDecoding && this.#drafter !== undefined);
    return this.#lacksPermit && needsPermit;
  }

  /** How many rows of logits its next `tokens` need, drafts aside. */
  rowsFor(tokens: number): number {
    return this.isScoring ? Math.max(this.slot.tokens.length + tokens - this.#scoredTokens, 1) : 1;
  }

  /** How many tokens a scoring job can compute with `rows`. Those that it computes again after a pause need none. */
  tokensWithin(rows: number): number {
    return Math.min(this.#scoredTokens - this.slot.tokens.length + rows, this.pendingTokens);
  }

  /** Drafts up to `maxTokens` tokens to follow the pending ones. */
  draft(maxTokens: number, leastChance: number): number[] {
    const { prompt, stopIds } = this.submission;
    const roomTokens = prompt.length + this.submission.maxTokens - this.#sequence.length - 1;
    const rules = {
      maxTokens: Math.min(maxTokens, roomTokens),
      leastChance,
      stopIds,
      forced: this.permit?.forced ?? [],
    };
    return this.#drafter?.draft(this.#sequence, rules) ?? [];
  }

  slice(tokens: number, draft: readonly number[]): Slice {
    const pastTokens = this.slot.tokens.length;
    const ids = [...this.#sequence.slice(pastTokens, pastTokens + tokens), ...draft];
    const rows = this.rowsFor(tokens) + draft.length;
    return { slot: this.slot.index, ids, pastTokens, rows, rewindPoints: this.rewindPoints };
  }

  /** Takes the result of its slice. */
  computed({ ids }: Slice, rows: Logits[]): void {
    const tokens = Math.min(ids.length, this.pendingTokens);
    this.slot.tokens.push(...ids.slice(0, tokens));
    if (this.isScoring) {
      const scorableTokens = Math.min(this.slot.tokens.length, this.submission.prompt.length - 1);
      this.#promptRows = rows.slice(0, Math.max(scorableTokens - this.#scoredTokens, 0));
    }
    if (this.pendingTokens > 0) return;
    this.isFinished = this.submission.maxTokens === 0;
    if (this.isFinished) return;
    this.#draft = ids.slice(tokens);
    this.drafts.proposed += this.#draft.length;
    const last = rows.slice(-1 - this.#draft.length);
    // The next step overwrites the rows, and may come before the guide's answer.
    this.#rows = this.submission.isGuided ? last.map((row) => row.slice()) : last;
  }

  /** The scores of the prompt's tokens that the latest step has predicted. Call it before the next step. */
  scorePrompt(sampler: Pick<Sampler, "score">): TokenScore[] {
    const { prompt, topLogprobs = 0 } = this.submission;
    return this.#promptRows.splice(0).map((row) => {
      this.#scoredTokens += 1;
      return sampler.score(row, prompt[this.#scoredTokens] as number, topLogprobs);
    });
  }

  /** How far an unfinished prompt has got, if that is further than before. A pause may have set it back. */
  takeProgress(): PromptProgress | undefined {
    const doneTokens = this.slot.tokens.length;
    const totalTokens = this.submission.prompt.length;
    if (this.isDecoding || doneTokens >= totalTokens || doneTokens <= this.#reportedTokens) return undefined;
    this.#reportedTokens = doneTokens;
    return { type: "promptProgress", doneTokens, totalTokens };
  }

  /** Called when its slot is truncated or taken. The rows are computed again after the evicted tokens. */
  dropRows(): void {
    this.#rows = [];
  }

  /** Samples every token that needs no further step. */
  sample(sampler: Pick<Sampler, "pick" | "score">): { ids: number[]; scores?: TokenScore[] } {
    const { prompt, sampling, topLogprobs, stopIds, maxTokens } = this.submission;
    const [ids, scores]: [number[], TokenScore[]] = [[], []];
    while (this.#rows.length > 0 && !this.#lacksPermit) {
      const row = this.#rows.shift() as Logits;
      const id = sampler.pick(adjust(row, sampling, this.#generated, this.permit?.allowed), sampling, this.#random);
      if (topLogprobs !== undefined) scores.push(sampler.score(row, id, topLogprobs));
      ids.push(id);
      this.permit = undefined;
      this.#drafter?.learn(this.#sequence, id);
      this.#sequence.push(id);
      this.#generated.set(id, (this.#generated.get(id) ?? 0) + 1);
      this.isFinished = stopIds.includes(id) || this.#sequence.length - prompt.length >= maxTokens;
      if (this.#draft.shift() === id) {
        this.slot.tokens.push(id);
        this.drafts.accepted += 1;
      } else this.#rows = [];
    }
    return { ids, scores: topLogprobs === undefined ? undefined : scores };
  }

  get #lacksPermit(): boolean {
    return this.submission.isGuided === true && this.permit === undefined;
  }
}
