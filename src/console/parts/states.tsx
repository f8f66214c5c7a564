/** What a view shows in place of its content. */
import type { ComponentChildren, JSX } from "preact";

export const Loading = ({ children = "Loading…" }: { children?: ComponentChildren }): JSX.Element => (
  <p class="loading" role="status">
    {children}
  </p>
);

export const Failure = ({ error, onRetry }: { error: Pick<Error, "message">; onRetry?(): void }): JSX.Element => (
  <div class="notice bad" role="alert">
    <span>{error.message}</span>
    {onRetry && (
      <button type="button" onClick={onRetry}>
        Try again
      </button>
    )}
  </div>
);

export const Empty = ({ title, children }: { title: string; children: ComponentChildren }): JSX.Element => (
  <div class="empty">
    <h2>{title}</h2>
    {children}
  </div>
);
