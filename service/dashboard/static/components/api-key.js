// The API key prompt. The key is kept in sessionStorage, so it is scoped to one browser tab.
import { apiKeyStore, setApiKey } from "../api.js";
import { createStore, handleSubmit, html } from "../ui.js";
import { Dialog } from "./dialog.js";

const dialogOpenStore = createStore(false);
export const openApiKeyDialog = () => dialogOpenStore.set(true);
const closeApiKeyDialog = () => dialogOpenStore.set(false);

function saveApiKey(apiKey) {
  setApiKey(apiKey.trim());
  closeApiKeyDialog();
}

export function ApiKeyForm({ errorMessage }) {
  const errorAlert =
    errorMessage &&
    html`<p class="error-message" role="alert">That key was not accepted: ${errorMessage}</p>`;
  const forgetButton =
    apiKeyStore.get() && html`<button type="button" onClick=${() => saveApiKey("")}>Forget my key</button>`;
  return html`<form class="stack" onSubmit=${handleSubmit((values) => saveApiKey(values.key))}>
    <h2>Enter your API key</h2>
    <p>A read key shows the dashboard. An admin key also lets you steer.</p>
    <label>API key
      <input name="key" type="password" required pattern="[ -~]+" autocomplete="current-password" autofocus />
    </label>
    ${errorAlert}
    <div class="button-row"><button class="primary">Continue</button>${forgetButton}</div>
  </form>`;
}

export function ApiKeyDialog() {
  const isOpen = dialogOpenStore.useValue();
  return isOpen && html`<${Dialog} label="API key" onClose=${closeApiKeyDialog}><${ApiKeyForm} /><//>`;
}
