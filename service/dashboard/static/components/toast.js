// The message that confirms an action. A persistent one stays until it is dismissed or the route changes.
import { createStore, html, useEffect } from "../ui.js";

const TIMEOUT_MS = 4000;

/** `{ text, isPersistent }`, or null. */
export const toastStore = createStore(null);
const dismissToast = () => toastStore.set(null);

addEventListener("hashchange", () => {
  if (toastStore.get()?.isPersistent) dismissToast();
});

export function Toast() {
  const toast = toastStore.useValue();
  useEffect(() => {
    const timer = toast && !toast.isPersistent && setTimeout(dismissToast, TIMEOUT_MS);
    return () => clearTimeout(timer);
  }, [toast]);
  const dismissButton =
    toast?.isPersistent &&
    html`<button class="icon-button" aria-label="Dismiss" onClick=${dismissToast}>×</button>`;
  return html`<div class="toast" role="status">${toast && html`<p>${toast.text}${dismissButton}</p>`}</div>`;
}
