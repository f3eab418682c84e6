// What a view renders when its data is empty, loading or stale.
import { isAuthError } from "../api.js";
import { html } from "../ui.js";
import { openApiKeyDialog } from "./api-key.js";

export const EmptyState = ({ title, children }) => html`<div class="empty-state">
  <strong>${title}</strong><p>${children}</p>
</div>`;

/** Rendered until a poll has data. `error` is the poll's error, if any. */
export function LoadingState({ error }) {
  if (!error) return html`<div class="empty-state" aria-busy="true">Loading…</div>`;
  if (isAuthError(error)) {
    return html`<${EmptyState} title="This needs an admin key">
      <button onClick=${openApiKeyDialog}>Enter a key</button>
    <//>`;
  }
  return html`<div role="alert"><${EmptyState} title="This could not be loaded">${error.message}<//></div>`;
}

/** Shows why the rendered data is stale. A lost connection (status 0) has its own banner. */
export function StaleNotice({ error }) {
  if (!error?.status) return null;
  return html`<p class="notice" role="alert">These figures are not current: ${error.message}</p>`;
}
