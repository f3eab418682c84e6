// The editor's name and note, which the audit trail stores with each change.
import { sendWrite } from "../../api.js";
import { html } from "../../ui.js";

export const getEditorName = () => localStorage.getItem("unbait-editor") ?? "";

export const AuditFields = () => html`<div class="field-pair">
  <label>Your name
    <input name="editor" maxlength="100" defaultValue=${getEditorName()} placeholder="Optional" />
  </label>
  <label>Reason<input name="note" maxlength="500" placeholder="Optional" /></label>
</div>`;

/** Returns `editor` and `note` from a form's values, and stores `editor` as the next form's default. */
export function extractAuditFields({ editor, note }) {
  localStorage.setItem("unbait-editor", editor);
  return { editor, note };
}

/** Sends `values` as a PATCH request, with the stored editor name. */
export const patchAsEditor = (path, values) =>
  sendWrite("PATCH", path, { editor: getEditorName(), ...values });
