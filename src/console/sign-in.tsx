import type { JSX } from "preact";
import { hasSecret, setSecret } from "./api.ts";
import { Failure } from "./parts/states.tsx";

export function SignIn({ refusal, onSubmit }: { refusal: Error; onSubmit(): void }): JSX.Element {
  function submit(event: SubmitEvent): void {
    event.preventDefault();
    setSecret(String(new FormData(event.target as HTMLFormElement).get("secret")).trim());
    onSubmit();
  }
  return (
    <form class="card sign-in" onSubmit={submit}>
      <h1>Sign in</h1>
      <p class="soft">
        This server needs an API key. Its operator makes one with <code>runtime keys create</code>. The key is kept
        until you close this tab.
      </p>
      <label class="field">
        API key
        <input name="secret" type="password" required pattern="\s*[!-~]+\s*" placeholder="sk-hr-…" autocomplete="off" />
      </label>
      {hasSecret() && <Failure error={refusal} />}
      <button type="submit" class="primary">
        Sign in
      </button>
    </form>
  );
}
