// Runs a user's action, and reports its result as a toast or an error message.
import { isAuthError } from "../api.js";
import { openApiKeyDialog } from "../components/api-key.js";
import { toastStore } from "../components/toast.js";
import { html, useState } from "../ui.js";

/** Returns why a saved change is not served, or a falsy value if it is served. */
function describeWarning({ pending, excluded }) {
  if (pending) return "Saved, but not served yet: unbait is behind. Readers get it once it has caught up.";
  return excluded && `Saved. This item is not served in this feed: ${excluded}.`;
}

/**
 * Returns `[runAction, errorAlert]`. `runAction(action, successMessage, onConflict)` resolves to whether
 * `action` succeeded. `onConflict` gets the stored value and returns the error message to show.
 */
export function useAction() {
  const [errorMessage, setErrorMessage] = useState(null);

  async function runAction(action, successMessage, onConflict) {
    toastStore.set(null);
    try {
      const warning = describeWarning((await action()) ?? {});
      setErrorMessage(null);
      toastStore.set({ text: warning || successMessage, isPersistent: Boolean(warning) });
      return true;
    } catch (error) {
      setErrorMessage((error.current && onConflict?.(error.current)) || error.message);
      if (isAuthError(error)) openApiKeyDialog();
      return false;
    }
  }

  const errorAlert =
    errorMessage && html`<p class="error-message" role="alert">That did not work: ${errorMessage}</p>`;
  return [runAction, errorAlert];
}
