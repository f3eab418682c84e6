// The controls view: a feed's rules, the active overrides and the audit trail.
import { getFeedPath } from "../api.js";
import { OverrideList } from "../components/editing/override-list.js";
import { RulesForm } from "../components/editing/rules-form.js";
import { ItemLink } from "../components/item-link.js";
import { Card, PageHeading } from "../components/layout.js";
import { EmptyState, LoadingState, StaleNotice } from "../components/placeholders.js";
import { Table } from "../components/table.js";
import { describeChange } from "../descriptions.js";
import { formatDateTime } from "../format.js";
import { usePoll } from "../hooks/use-poll.js";
import { html } from "../ui.js";

const AUDIT_COLUMNS = {
  Change: (entry) => html`
    <span class="cell-text">${describeChange(entry.control, entry.after, entry.before)}</span>
    ${entry.item && html`<${ItemLink} entry=${entry} />`}`,
  When: (entry) => html`<time>${formatDateTime(entry.time)}</time>`,
  Feed: (entry) => entry.feed ?? "all",
  Who: (entry) => [entry.editor, entry.key && `key ${entry.key}`].filter(Boolean).join(", "),
  Reason: (entry) => entry.note,
};

function AuditTrail() {
  const { data, error } = usePoll("audit?n=50", 5);
  if (!data) return html`<${LoadingState} error=${error} />`;
  if (!data.entries.length) {
    return html`<${EmptyState} title="No changes yet">Every change to a control is recorded here.<//>`;
  }
  return html`
    <${StaleNotice} error=${error} />
    <${Table} stacked rows=${data.entries} columns=${AUDIT_COLUMNS} />`;
}

export function ControlsView({ feed }) {
  const { data: rules, error } = usePoll(`${getFeedPath(feed)}/rules`, 3);
  return html`
    <${PageHeading} title="Controls"
      description="Changes reach readers at once, and no later event undoes them" />
    <div class="columns">
      <${Card} title="Feed rules" description="For every list served from ${feed}">
        <${rules ? RulesForm : LoadingState} feed=${feed} rules=${rules} error=${error} />
      <//>
      <${Card} title="Steered items" description="Pinned, boosted, hidden or set to expire">
        <${OverrideList} feed=${feed} />
      <//>
    </div>
    <${Card} title="Audit trail" description="The newest 50 changes, in all feeds"><${AuditTrail} /><//>`;
}
