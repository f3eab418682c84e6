// The form that pins, boosts, hides and expires one item.
import { getItemPath } from "../../api.js";
import { describeChange } from "../../descriptions.js";
import { useAction } from "../../hooks/use-action.js";
import { handleSubmit, html, useState } from "../../ui.js";
import { AuditFields, extractAuditFields, patchAsEditor } from "./audit-fields.js";

/** Returns the value of a `datetime-local` input for `epochSeconds`, in the browser's time zone. */
function formatDateTimeInput(epochSeconds) {
  const date = new Date(epochSeconds * 1000);
  return new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

const INPUT_PARSERS = {
  pin: (input) => (input.value ? input.valueAsNumber : null),
  boost: (input) => (input.value ? input.valueAsNumber : null),
  expires: (input) => (input.value ? new Date(input.value).toISOString() : null),
  hidden: (input) => input.checked,
};

export function OverrideForm({ feed, item, controls, onSaved }) {
  const [runAction, errorAlert] = useAction();
  // Only edited controls are sent, so that a concurrent change to another control is preserved.
  const [edits, setEdits] = useState({});
  // Each edited control's value as of its first edit. The service rejects the save if it has changed.
  const [expected, setExpected] = useState({});
  const savedValues = {
    ...controls,
    expires: controls.expires == null ? null : formatDateTimeInput(controls.expires),
  };
  const bindInput = (name, property = "value") => ({
    name,
    [property]: edits[name] ?? savedValues[name] ?? "",
    onInput({ target }) {
      setEdits((previous) => ({ ...previous, [name]: target[property] }));
      setExpected((previous) => ({ [name]: controls[name], ...previous }));
    },
  });

  function resolveConflict(current) {
    const names = Object.keys(expected);
    setExpected(Object.fromEntries(names.map((name) => [name, current[name]])));
    const changes = names
      .filter((name) => current[name] !== expected[name])
      .map((name) => describeChange(name, current[name]));
    return `someone else has changed this item (${changes.join("; ")}). Save again to replace their change.`;
  }

  async function saveOverrides(formValues, form) {
    const values = Object.fromEntries(
      Object.keys(edits).map((name) => [name, INPUT_PARSERS[name](form.elements[name])]),
    );
    const body = { ...values, expected, ...extractAuditFields(formValues) };
    const sendOverrides = () => patchAsEditor(`${getItemPath(feed, item)}/controls`, body);
    if (await runAction(sendOverrides, "Saved. Readers get it now.", resolveConflict)) {
      form.elements.note.value = "";
      setEdits({});
      setExpected({});
      onSaved?.();
    }
  }

  return html`<form class="stack" onSubmit=${handleSubmit(saveOverrides)}>
    <div class="field-pair">
      <label>Pin to place
        <input type="number" min="1" max="100" placeholder="Not pinned" ...${bindInput("pin")} />
      </label>
      <label>Boost by a factor
        <input type="number" min="0.01" max="100" step="any" placeholder="1" ...${bindInput("boost")} />
      </label>
    </div>
    <label>Expire at<input type="datetime-local" ...${bindInput("expires")} /></label>
    <label class="checkbox-label">
      <input type="checkbox" ...${bindInput("hidden", "checked")} />Hide from every feed
    </label>
    <${AuditFields} />
    ${errorAlert}
    <div class="button-row"><button class="primary" disabled=${!Object.keys(edits).length}>Save</button></div>
  </form>`;
}
