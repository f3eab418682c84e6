// Polling, unlike an EventSource, can send an API key, and holds none of the browser's six connections.
import { apiKeyStore, sendRequest, writeCountStore } from "../api.js";
import { createStore, useEffect, useState } from "../ui.js";

const TIMEOUT_MS = 10_000;

export const pausedStore = createStore(false);

/**
 * Fetches `path` every `intervalSeconds` while the page is visible and not paused, and returns
 * `{ data, path, error }`. The last `data` is kept through an outage, and dropped on a 4xx response.
 */
export function usePoll(path, intervalSeconds) {
  const [state, setState] = useState({});
  const dependencies = [path, apiKeyStore.useValue(), writeCountStore.useValue(), pausedStore.useValue()];
  useEffect(() => {
    let timer;
    let isCancelled = false;

    async function fetchData() {
      try {
        const response = await sendRequest(path, { signal: AbortSignal.timeout(TIMEOUT_MS) });
        const data = await response.json();
        if (!isCancelled) setState({ data, path });
      } catch (error) {
        const isClientError = error.status >= 400 && error.status < 500;
        if (!isCancelled) setState((previous) => ({ ...(isClientError ? {} : previous), error }));
      }
    }

    async function poll(isFirst) {
      if (isFirst || !(document.hidden || pausedStore.get())) await fetchData();
      if (!isCancelled) timer = setTimeout(() => poll(false), intervalSeconds * 1000);
    }

    poll(true);
    return () => {
      isCancelled = true;
      clearTimeout(timer);
    };
  }, dependencies);
  return state;
}
