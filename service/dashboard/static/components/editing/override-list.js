// The active overrides. Each kind has its own button, so clearing a pin or a boost never undoes a takedown.
import { getItemPath } from "../../api.js";
import { formatCount, getDisplayTitle } from "../../format.js";
import { useAction } from "../../hooks/use-action.js";
import { usePoll } from "../../hooks/use-poll.js";
import { useStableList } from "../../hooks/use-stable-list.js";
import { html, useLayoutEffect, useRef } from "../../ui.js";
import { Badges } from "../badges.js";
import { ItemLink } from "../item-link.js";
import { EmptyState, LoadingState } from "../placeholders.js";
import { patchAsEditor } from "./audit-fields.js";

const UNDO_ACTIONS = [
  { label: "Clear", values: { pin: null, boost: null }, successMessage: "is no longer pinned or boosted." },
  { label: "Unhide", values: { hidden: false }, successMessage: "is served again." },
  { label: "Remove expiry", values: { expires: null }, successMessage: "no longer expires." },
];

/** Returns the [control, value] pairs of `action` that differ from the entry's. */
const listChanges = (action, entry) =>
  Object.entries(action.values).filter(([name, value]) => entry[name] !== value);

function OverrideCell({ entry }) {
  const isIneffective = entry.excluded && (entry.pin || entry.boost);
  return html`<td>
    <${ItemLink} entry=${entry} />
    <div class="item-metadata"><${Badges} controls=${entry} /></div>
    ${isIneffective && html`<p class="exclusion-reason">Not served: ${entry.excluded}.</p>`}
  </td>`;
}

/** To prevent layout shifts, a row never shrinks, and a button that no longer applies is only invisible. */
function OverrideRow({ entry, removedAt, onAction }) {
  const rowRef = useRef();
  const { current: renderedActions } = useRef(new Set());
  const availableActions = UNDO_ACTIONS.filter((action) => listChanges(action, entry).length);
  for (const action of availableActions) renderedActions.add(action);
  useLayoutEffect(() => {
    rowRef.current.style.height = `${rowRef.current.getBoundingClientRect().height}px`;
  });
  const renderButton = (action) => html`<button key=${action.label}
    class=${removedAt || !availableActions.includes(action) ? "invisible" : ""}
    aria-label="${action.label} ${getDisplayTitle(entry)}"
    onClick=${() => onAction(action, entry)}>${action.label}</button>`;
  return html`<tr ref=${rowRef}>
    ${removedAt ? html`<td class="cleared">Cleared</td>` : html`<${OverrideCell} entry=${entry} />`}
    <td class="numeric"><div class="button-row">${[...renderedActions].map(renderButton)}</div></td>
  </tr>`;
}

export function OverrideList({ feed }) {
  const { data, error } = usePoll(`audit/controls?${new URLSearchParams({ feed })}`, 3);
  const [runAction, errorAlert] = useAction();
  const [slots, listRef] = useStableList(data?.items ?? [], (entry) => entry.item);
  if (!data) return html`<${LoadingState} error=${error} />`;
  if (!data.items.length) {
    return html`<${EmptyState} title="No item is steered">
      Open an item from the ranking to pin, boost, hide or expire it.
    <//>`;
  }

  function applyAction(action, entry) {
    const changes = listChanges(action, entry);
    const expected = Object.fromEntries(changes.map(([name]) => [name, entry[name]]));
    const title = getDisplayTitle(entry);
    runAction(
      () =>
        patchAsEditor(`${getItemPath(feed, entry.item)}/controls`, {
          ...Object.fromEntries(changes),
          expected,
        }),
      `“${title}” ${action.successMessage}`,
      () => `someone else has changed “${title}”. Check it, and try again.`,
    );
  }

  const rows = slots.map(
    ({ id, ...slot }) => html`<${OverrideRow} key=${id} ...${slot} onAction=${applyAction} />`,
  );
  const truncationNote = `${formatCount(data.items.length)} of ${formatCount(data.total)} are shown.`;
  return html`
    <div class="scroll-container" tabindex="0" ref=${listRef}>
      <table class="override-list">
        <thead><tr><th scope="col">Item</th><th class="numeric" scope="col">Undo</th></tr></thead>
        <tbody>${rows}</tbody>
      </table>
    </div>
    ${errorAlert}
    ${data.total > data.items.length && html`<p class="card-body">${truncationNote}</p>`}`;
}
