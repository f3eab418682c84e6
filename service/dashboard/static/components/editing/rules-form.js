// The form that edits a feed's filters and caps.
import { getFeedPath } from "../../api.js";
import { describeCap, describeFilter, describeMaxAge, OPERATOR_LABELS } from "../../descriptions.js";
import { useAction } from "../../hooks/use-action.js";
import { useStableList } from "../../hooks/use-stable-list.js";
import { handleSubmit, html } from "../../ui.js";
import { patchAsEditor } from "./audit-fields.js";

/** Each of `chips` is `{ id, text }`. */
function ChipList({ chips, onRemove }) {
  const [slots, listRef] = useStableList(chips, (chip) => chip.id);
  const renderChip = ({ id, entry: { text }, removedAt }) => html`
    <li key=${id} class=${removedAt ? "chip-placeholder" : "chip"}>
      ${text}<button class="icon-button" aria-label="Remove ${text}" onClick=${() => onRemove(id)}>×</button>
    </li>`;
  return html`<ul ref=${listRef}>${slots.map(renderChip)}</ul>`;
}

export function RulesForm({ feed, rules: { filters, caps, unclicked, max_age_hours } }) {
  const [runAction, errorAlert] = useAction();

  // Only the delta is sent, so that concurrent changes to other filters and caps are preserved.
  async function saveDelta(delta, form) {
    if (await runAction(() => patchAsEditor(`${getFeedPath(feed)}/rules`, delta), "Rules saved."))
      form?.reset();
  }

  function setCap(field, maxItems, form) {
    const expected = Object.hasOwn(caps, field) ? caps[field] : null;
    saveDelta({ update_caps: { [field]: maxItems }, expected_caps: { [field]: expected } }, form);
  }

  const addCap = ({ field, maxItems }, form) => setCap(field.trim(), Number(maxItems), form);
  const addFilter = ({ field, operator, value }, form) =>
    saveDelta({ add_filters: [field.trim() + operator + value.trim()] }, form);
  const setMaxAge = ({ hours }, form) => saveDelta({ max_age_hours: Number(hours) }, form);

  const operatorOptions = Object.entries(OPERATOR_LABELS).map(
    ([operator, label]) => html`<option value=${operator}>${label}</option>`,
  );
  const filterChips = filters.map((filter) => ({ id: filter, text: describeFilter(filter) }));
  const capChips = Object.entries(caps).map(([field, maxItems]) => ({
    id: field,
    text: describeCap(field, maxItems),
  }));
  const maxAgeChips = max_age_hours ? [{ id: "max_age_hours", text: describeMaxAge(max_age_hours) }] : [];
  return html`<div class="card-body rules-form">
    <form aria-label="Filters" onSubmit=${handleSubmit(addFilter)}>
      <h3>Filters</h3>
      <p>Serve only items whose fields pass every filter. Separate choices with |.</p>
      <div class="input-row">
        <input name="field" aria-label="Field" placeholder="category" required />
        <select name="operator" aria-label="Test">${operatorOptions}</select>
        <input name="value" aria-label="Value" placeholder="science|health" required />
        <button>Add filter</button>
      </div>
    </form>
    <${ChipList} chips=${filterChips} onRemove=${(filter) => saveDelta({ remove_filters: [filter] })} />
    <form aria-label="Caps" onSubmit=${handleSubmit(addCap)}>
      <h3>Caps</h3>
      <p>Limit how many items in one list may share a category, a publisher or any other field.</p>
      <div class="input-row">
        <input name="maxItems" aria-label="Most items" type="number" min="1" max="10000" placeholder="2"
          required />
        <span>per</span>
        <input name="field" aria-label="Field" placeholder="publisher" required />
        <button>Add cap</button>
      </div>
    </form>
    <${ChipList} chips=${capChips} onRemove=${(field) => setCap(field, null)} />
    <form aria-label="Age limit" onSubmit=${handleSubmit(setMaxAge)}>
      <h3>Age limit</h3>
      <p>Leave out items that were published more than this many hours ago.</p>
      <div class="input-row">
        <input name="hours" aria-label="Hours" type="number" min="0.01" step="any" placeholder="48" required />
        <button>Set limit</button>
      </div>
    </form>
    <${ChipList} chips=${maxAgeChips} onRemove=${() => saveDelta({ max_age_hours: null })} />
    <label class="checkbox-label">
      <input type="checkbox" checked=${unclicked}
        onChange=${({ target }) => saveDelta({ unclicked: target.checked })} />
      Leave out what a user has already clicked
    </label>
    ${errorAlert}
  </div>`;
}
