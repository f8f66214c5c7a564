import { type JSX, render } from "preact";
import { useEffect, useRef } from "preact/hooks";
import type { Caller } from "../api/console/wire.ts";
import { ApiError, setSecret, takeSecretFromLink } from "./api.ts";
import { Failure, Loading } from "./parts/states.tsx";
import { useResource } from "./resource.tsx";
import { linkTo, type Route, useRoute } from "./route.tsx";
import { RunList } from "./runs/run-list.tsx";
import { RunPage } from "./runs/run-page.tsx";
import { SignIn } from "./sign-in.tsx";
import { TryView } from "./try/try-view.tsx";
import { UsageView } from "./usage/usage-view.tsx";
import "./styles/base.css";
import "./styles/charts.css";
import "./styles/runs.css";
import "./styles/try.css";
import "./styles/usage.css";

const VIEWS: Readonly<Record<Route["view"], string>> = { try: "Try", runs: "Runs", usage: "Usage" };

/** A key may be revoked, or the first one made, while the page is open. */
const CHECK_KEY_MS: number = 30_000;

function signOut(): void {
  setSecret(undefined);
  location.reload();
}

function Views({ route, caller }: { route: Route; caller: Caller }): JSX.Element {
  const { view, runId, query } = route;
  return (
    <>
      {/* It stays mounted, so that a look at another view does not end the conversation. */}
      <div hidden={view !== "try"}>
        <TryView />
      </div>
      {view === "runs" && runId === undefined && <RunList query={query} caller={caller} />}
      {view === "runs" && runId !== undefined && <RunPage key={runId} id={runId} caller={caller} />}
      {view === "usage" && <UsageView query={query} caller={caller} />}
    </>
  );
}

function Console(): JSX.Element {
  const route = useRoute();
  const { body, error, reload } = useResource<Caller>("key", () => CHECK_KEY_MS);
  const needsKey = error instanceof ApiError && error.status === 401;
  const caller = needsKey ? undefined : body;
  const main = useRef<HTMLElement>(null);
  useEffect(() => {
    document.title = `${VIEWS[route.view]} · harmony-runtime`;
    // The link that had the focus may have gone with its view.
    if (document.activeElement === document.body && route.runId !== undefined) main.current?.focus();
    scrollTo(0, 0);
  }, [route.view, route.runId]);

  return (
    <>
      <header class="top">
        <span class="brand">
          <img src="console/icon.svg" alt="" width="18" height="18" />
          <span>harmony-runtime</span>
        </span>
        {caller && (
          <nav aria-label="Views">
            {Object.entries(VIEWS).map(([view, name]) => (
              <a key={view} href={linkTo(view)} aria-current={view === route.view ? "page" : undefined}>
                {name}
              </a>
            ))}
          </nav>
        )}
        {caller?.name && (
          <span class="who">
            <bdi>{caller.name}</bdi>
            {caller.admin && <span class="tag">admin</span>}
            <button type="button" class="quiet" onClick={signOut}>
              Sign out
            </button>
          </span>
        )}
      </header>
      <main ref={main} tabIndex={-1}>
        {caller && <Views route={route} caller={caller} />}
        {needsKey && <SignIn refusal={error} onSubmit={reload} />}
        {!caller && !needsKey && (error ? <Failure error={error} onRetry={reload} /> : <Loading />)}
      </main>
    </>
  );
}

takeSecretFromLink();
// A link that is pasted into an open tab changes only its fragment.
addEventListener("hashchange", takeSecretFromLink);
render(<Console />, document.body);
