// Hash routing. The URL holds the view and its parameters, so that every view can be linked to.
import { createStore } from "./ui.js";

function parseRoute() {
  const [view, query] = location.hash.replace(/^#\/?/, "").split("?");
  return { feed: "default", ...Object.fromEntries(new URLSearchParams(query)), view: view || "ranking" };
}

export const routeStore = createStore(parseRoute());
addEventListener("hashchange", () => routeStore.set(parseRoute()));

/** Returns the hash URL of `view` with `parameters`. The current `feed` and `user` are inherited. */
export function buildLink(view, parameters = {}) {
  const { feed, user } = routeStore.get();
  const isDefault = ([name, value]) => !value || (name === "feed" && value === "default");
  const query = new URLSearchParams(
    Object.entries({ feed, user, ...parameters }).filter((entry) => !isDefault(entry)),
  );
  return `#/${view}${query.size ? `?${query}` : ""}`;
}

/** Merges `parameters` into the URL without adding a browser history entry. */
export function updateRoute(parameters) {
  const { view, ...currentParameters } = routeStore.get();
  history.replaceState(null, "", buildLink(view, { ...currentParameters, ...parameters }));
  routeStore.set(parseRoute());
}
