/** The view and its filters are in the URL's fragment, so that a link, a reload and the back button all work. */
import { useEffect, useState } from "preact/hooks";
import { withQuery } from "./api.ts";

export type RouteQuery = Readonly<Record<string, string | undefined>>;

export interface Route {
  readonly view: "try" | "runs" | "usage";
  readonly runId: string | undefined;
  readonly query: RouteQuery;
}

function parseRoute(): Route {
  const [path = "", search] = location.hash.slice(2).split("?");
  const [view, runId] = path.split("/");
  const query = Object.fromEntries(new URLSearchParams(search));
  return { view: view === "runs" || view === "usage" ? view : "try", runId: runId || undefined, query };
}

export const linkTo = (path: string, query: RouteQuery = {}): string => `#/${withQuery(path, query)}`;

export const linkToRun = (id: string): string => linkTo(`runs/${encodeURIComponent(id)}`);

/** Changes some of the current view's filters. */
export function changeQuery(changes: RouteQuery): void {
  const [path = ""] = location.hash.slice(2).split("?");
  location.hash = linkTo(path, { ...parseRoute().query, ...changes });
}

export function useRoute(): Route {
  const [route, setRoute] = useState(parseRoute);
  useEffect(() => {
    const update = (): void => setRoute(parseRoute());
    addEventListener("hashchange", update);
    update();
    return () => removeEventListener("hashchange", update);
  }, []);
  return route;
}
