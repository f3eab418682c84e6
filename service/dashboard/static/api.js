// The HTTP client. Paths are relative, so the page also works behind a proxy's path prefix.
import { createStore } from "./ui.js";

export const apiKeyStore = createStore(sessionStorage.getItem("unbait-key") ?? "");
export const onlineStore = createStore(true);
/** Incremented after each write request, which makes every open view refetch. */
export const writeCountStore = createStore(0);

export function setApiKey(apiKey) {
  sessionStorage.setItem("unbait-key", apiKey);
  apiKeyStore.set(apiKey);
}

export const getFeedPath = (feed) => `feeds/${encodeURIComponent(feed)}`;
export const getItemPath = (feed, item) => `${getFeedPath(feed)}/items/${encodeURIComponent(item)}`;
export const isAuthError = (error) => error?.status === 401 || error?.status === 403;

/**
 * Returns the response if it is 2xx. Otherwise throws an Error with the service's `message`, the `status`
 * (0 if the service did not respond) and, on a conflict, the stored value as `current`.
 */
export async function sendRequest(path, options = {}) {
  const apiKey = apiKeyStore.get();
  // The custom header proves that the request is same-origin, where a proxy has rewritten Host.
  const headers = { "X-Requested-With": "unbait", ...(apiKey && { Authorization: `Bearer ${apiKey}` }) };
  const response = await fetch(path, { cache: "no-store", headers, ...options }).catch(() => null);
  const errorBody = response?.ok ? null : await response?.json().catch(() => null);
  // A proxy's error page has no `message`, so it counts as offline.
  onlineStore.set(Boolean(response?.ok || errorBody?.message));
  if (response?.ok) return response;
  throw Object.assign(new Error(errorBody?.message ?? "unbait is not answering"), {
    status: errorBody?.message ? response.status : 0,
    current: errorBody?.current,
  });
}

/** Sends a write request, and returns the response body with `pending`: stored, but not yet served. */
export async function sendWrite(method, path, body) {
  try {
    const response = await sendRequest(path, { method, body: JSON.stringify(body) });
    return { ...(await response.json()), pending: response.status === 202 };
  } finally {
    writeCountStore.set(writeCountStore.get() + 1);
  }
}
