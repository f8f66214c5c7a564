export interface Problem {
  /** Stable, for programs to match on. */
  readonly code: string;
  readonly problem: string;
  readonly remedy?: string;
  /** The request field or setting at fault. */
  readonly param?: string;
  /** When the same request may succeed. */
  readonly retryAfterSeconds?: number;
  /** Sent to clients instead of `problem`, when that has details that only the operator may see. */
  readonly forClients?: string;
}

/** A failure that the user can act on. Any other error is a bug of ours. */
export class RuntimeError extends Error {
  override readonly name: string = "RuntimeError";
  readonly code: string;
  readonly param: string | undefined;
  readonly retryAfterSeconds: number | undefined;
  readonly forClients: string | undefined;

  constructor({ code, problem, remedy, param, retryAfterSeconds, forClients }: Problem) {
    super(remedy === undefined ? problem : `${problem} ${remedy}`);
    this.code = code;
    this.param = param;
    this.retryAfterSeconds = retryAfterSeconds;
    this.forClients = forClients;
  }
}

export const errorMessage = (error: unknown): string =>
  (error instanceof Error ? error.message : String(error)).replace(/\s*\n\s*/g, " ").trim();

/** An error as plain data that can cross to another thread, or into a reply. */
export function toProblem(error: unknown, fallbackCode: string): Problem {
  if (!(error instanceof RuntimeError)) return { code: fallbackCode, problem: errorMessage(error) };
  const { code, message, param, retryAfterSeconds, forClients } = error;
  return { code, problem: message, param, retryAfterSeconds, forClients };
}
