// An item's headlines: the card that shows its test, and the form that starts, edits and ends one.
import { getItemPath, sendWrite } from "../../api.js";
import { useAction } from "../../hooks/use-action.js";
import { handleSubmit, html, useLayoutEffect, useRef, useState } from "../../ui.js";
import { Dialog } from "../dialog.js";
import { Card } from "../layout.js";
import { AuditFields, extractAuditFields } from "./audit-fields.js";
import { describeTestStatus, HeadlineResults } from "./headline-results.js";

const MAX_HEADLINES = 32;

/** Indexed by headline count (0, 1, or more): the submit label, the description and the success message. */
const SUBMIT_TEXTS = [
  ["Use the title", "Readers get the item's own title.", "Readers get the title now."],
  [
    "Keep this headline",
    "Every reader in every feed gets this headline, and no test runs.",
    "Readers get this headline now.",
  ],
  [
    "Run the test",
    "Readers get them all at first, then more and more the one that does best.",
    "The test is running.",
  ],
];
const REWORDING_NOTE =
  "The more the wording changes, the less the item's earlier clicks count; its satisfaction stays.";

function HeadlineForm({ feed, item, draft, servedHeadlines, onSaved }) {
  const [runAction, errorAlert] = useAction();
  const [inputValues, setInputValues] = useState(draft);
  // The headlines served when the form opened. The service rejects the save if they have changed.
  const [expected, setExpected] = useState(servedHeadlines);
  const listRef = useRef();
  useLayoutEffect(() => [...listRef.current.querySelectorAll("input")].at(-1).focus(), [inputValues.length]);
  const headlines = [...new Set(inputValues.map((text) => text.trim()).filter(Boolean))];
  const [submitLabel, description, successMessage] = SUBMIT_TEXTS[Math.min(headlines.length, 2)];

  /** Applies the concurrent writer's additions and removals to the draft. */
  function resolveConflict(current) {
    const retained = headlines.filter((text) => current.includes(text) || !expected.includes(text));
    const merged = [...new Set([...retained, ...current.filter((text) => !expected.includes(text))])];
    setInputValues(merged.length ? merged : [""]);
    setExpected(current);
    return "someone else has changed the headlines. The list now includes their change: check it, and save again.";
  }

  async function saveHeadlines(formValues) {
    const body = { headlines, expected, ...extractAuditFields(formValues) };
    const sendHeadlines = () => sendWrite("PUT", `${getItemPath(feed, item)}/headlines`, body);
    if (await runAction(sendHeadlines, successMessage, resolveConflict)) onSaved();
  }

  const addInput = () => setInputValues([...inputValues, ""]);
  const updateInput = (index, text) => setInputValues((previous) => previous.with(index, text));
  const removeInput = (index) =>
    setInputValues(inputValues.length > 1 ? inputValues.toSpliced(index, 1) : [""]);
  const renderInput = (text, index) => html`<li class="input-row">
    <input aria-label="Headline ${index + 1}" placeholder="Write a headline" dir="auto" maxlength="500"
      value=${text} autofocus=${index === draft.length - 1}
      onInput=${({ target }) => updateInput(index, target.value)} />
    <button type="button" class="icon-button" aria-label="Remove headline ${index + 1}"
      onClick=${() => removeInput(index)}>×</button>
  </li>`;

  return html`<form class="stack" onSubmit=${handleSubmit(saveHeadlines)}>
    <ol class="headline-inputs" ref=${listRef}>${inputValues.map(renderInput)}</ol>
    <div class="button-row">
      <button type="button" disabled=${inputValues.length >= MAX_HEADLINES} onClick=${addInput}>
        Add a headline
      </button>
    </div>
    <p>${description} ${REWORDING_NOTE}</p>
    <${AuditFields} />
    ${errorAlert}
    <div class="button-row"><button class="primary">${submitLabel}</button></div>
  </form>`;
}

/** `currentHeadline` is the headline of an item that has no `test`. */
export function HeadlineCard({ feed, item, test, currentHeadline = "", title, heading }) {
  const [draft, setDraft] = useState(null);
  const servedHeadlines = test ? test.headlines.map((entry) => entry.headline) : [currentHeadline];
  const openDialog = () => setDraft(test ? servedHeadlines : [currentHeadline, ""]);
  const closeDialog = () => setDraft(null);
  const description = test
    ? describeTestStatus(test)
    : "Try other headlines for this item, and let its readers show which is best.";
  const editButton = html`<button onClick=${openDialog}>
    ${test ? "Edit headlines" : "Test headlines"}
  </button>`;
  const dialog =
    draft &&
    html`<${Dialog} label="Headlines" className="wide" onClose=${closeDialog}>
      <h2>Headlines</h2>
      <${HeadlineForm} feed=${feed} item=${item} draft=${draft} servedHeadlines=${servedHeadlines}
        onSaved=${closeDialog} />
    <//>`;
  return html`
    <${Card} title=${title} heading=${heading} className="headline-test" description=${description}
      aside=${editButton}>
      ${test && html`<${HeadlineResults} test=${test} onKeep=${(headline) => setDraft([headline])} />`}
    <//>
    ${dialog}`;
}
