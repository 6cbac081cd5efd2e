// The page's whole state is in the address's fragment, so that any view can be linked to.
import { useEffect, useState } from "preact/hooks";

export type Params = Record<string, string | undefined>;

export interface Route {
  path: string[];
  params: Params;
}

export function currentRoute(): Route {
  const [, path = "", query = ""] = /^#?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { path: path.split("/").filter(Boolean), params: Object.fromEntries(new URLSearchParams(query)) };
}

export function href(path: string[], params: Params = {}): string {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(params)) if (value) query.set(name, value);
  return `#/${path.join("/")}${query.size ? `?${query}` : ""}`;
}

export const sessionHref = (id: string | undefined, params?: Params) => href(["sessions", id ?? ""], params);

/** With replace, the step leaves no entry in the browser's history. */
export function navigate(to: string, replace = false) {
  if (to === location.hash) return;
  history[replace ? "replaceState" : "pushState"](null, "", to);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

export function setParams(changes: Params, replace = false) {
  const { path, params } = currentRoute();
  navigate(href(path, { ...params, ...changes }), replace);
}

export function useRoute(): Route {
  const [route, setRoute] = useState(currentRoute);
  useEffect(() => {
    const update = () => setRoute(currentRoute());
    update();
    addEventListener("hashchange", update);
    return () => removeEventListener("hashchange", update);
  }, []);
  return route;
}

export function useTitle(title: string) {
  useEffect(() => {
    document.title = `${title} · Glassbox`;
  }, [title]);
}
