// The ranking view: the served order beside the click-rate order.
import { getFeedPath } from "../api.js";
import { Dialog } from "../components/dialog.js";
import { OverrideForm } from "../components/editing/override-form.js";
import { computeAxisMax } from "../components/interval-bar.js";
import { Card, PageHeading, StatTile } from "../components/layout.js";
import { EmptyState, LoadingState, StaleNotice } from "../components/placeholders.js";
import { RankedList } from "../components/ranked-list.js";
import { describeCaps, describeFilter, describeMaxAge } from "../descriptions.js";
import { computeRate, formatCount, formatPercent, formatQuantity, getDisplayTitle } from "../format.js";
import { usePoll } from "../hooks/use-poll.js";
import { buildLink, updateRoute } from "../router.js";
import { html, useEffect, useState } from "../ui.js";

const PAGE_SIZES = [10, 25, 50, 100, 200];
const DEBOUNCE_MS = 250;
const SUMMARY_SIZE = 10;
/** An item with fewer exposures has a wide interval, so it does not set the axis. */
const MIN_AXIS_EXPOSURES = 30;

/** `listField` names the order's list in the response of `/overview`. */
const ORDERS = [
  {
    listField: "ranking",
    className: "score-order",
    title: "unbait's ranking",
    description: "By satisfied clicks, corrected for position and thin evidence",
    summaryLabel: "by unbait",
    rankField: "place",
    otherRankField: "ctr_place",
    otherOrderLabel: "by click rate",
  },
  {
    listField: "by_ctr",
    className: "ctr-order",
    title: "Click-rate order",
    description: "What ranking by clicks alone would serve",
    summaryLabel: "by click rate",
    rankField: "ctr_place",
    otherRankField: "place",
    otherOrderLabel: "in unbait",
  },
];

/** A search input that writes its text to the route parameter `name`, debounced. */
function DebouncedInput({ name, value, label, placeholder }) {
  const [text, setText] = useState(value);
  useEffect(() => setText(value), [value]);
  useEffect(() => {
    const timer = setTimeout(() => text !== value && updateRoute({ [name]: text }), DEBOUNCE_MS);
    return () => clearTimeout(timer);
  }, [text]);
  return html`<input type="search" aria-label=${label} placeholder=${placeholder} maxlength="200"
    value=${text} onInput=${(event) => setText(event.target.value)} />`;
}

function OrderSummary({ overview, order: { listField, className, summaryLabel } }) {
  const { totals, typical } = overview;
  const topEntries = overview[listField].slice(0, SUMMARY_SIZE);
  const sumField = (name) => topEntries.reduce((total, entry) => total + entry[name], 0);
  const baitCount = topEntries.filter((entry) => entry.verdict === "bait").length;
  const hasVerdicts = (typical.satisfaction ?? typical.seconds) != null;
  const satisfactionRate = totals.satisfied ? computeRate(sumField("satisfied"), sumField("clicks")) : null;
  return html`
    <${StatTile} className=${className} label="Bait, ${summaryLabel}"
      value=${hasVerdicts ? `${baitCount} of ${topEntries.length}` : "–"}
      note="of its top items win clicks, then disappoint" />
    <${StatTile} className=${className} label="Satisfied, ${summaryLabel}"
      value=${formatPercent(satisfactionRate)} note="of the clicks on its top ten" />`;
}

const SummaryStats = ({ overview }) => html`<div class="stats">
  ${ORDERS.map((order) => html`<${OrderSummary} overview=${overview} order=${order} />`)}
</div>`;

function describeMissingSignal({ exposures, clicks, satisfied }) {
  if (!clicks) return null;
  if (!exposures) {
    return "This feed reports clicks but no exposures, so rates cannot be computed. Send ranking or impression events.";
  }
  if (!satisfied) {
    return "No satisfaction has been reported in this feed yet. Likes, saves or reading times are what expose bait.";
  }
  return null;
}

function describePreview({ personal, held_out }) {
  if (held_out) return "is in the holdout, and gets the plain Wilson order";
  return personal ? "gets this ranking" : "has no learned taste yet, and gets the general ranking";
}

function Notices({ overview, user }) {
  const { filters, caps, unclicked, max_age_hours } = overview.rules;
  const activeRules = [...filters.map(describeFilter), ...describeCaps(caps)];
  if (max_age_hours) activeRules.push(describeMaxAge(max_age_hours));
  if (unclicked) activeRules.push("clicked items left out");
  return [
    describeMissingSignal(overview.totals),
    user && html`<b>${user}</b> ${describePreview(overview)}.`,
    activeRules.length > 0 &&
      html`Rules in force: ${activeRules.join("; ")}. <a href=${buildLink("controls")}>Change</a>`,
  ].map((notice) => notice && html`<p class="notice">${notice}</p>`);
}

/** A new `listKey` remounts the lists, which resets their rank changes. A narrow screen shows one list. */
function OrderComparison({ overview, listKey, searchText, onEdit }) {
  const [selectedOrder, setSelectedOrder] = useState(ORDERS[0]);
  const entries = ORDERS.flatMap((order) => overview[order.listField]);
  const axisMax = computeAxisMax(
    entries.filter((entry) => entry.exposures >= MIN_AXIS_EXPOSURES && !entry.flagged),
  );

  const renderToggle = (order) => html`<button aria-pressed=${order === selectedOrder}
    onClick=${() => setSelectedOrder(order)}>${order.title}</button>`;

  function renderList(order) {
    if (overview[order.listField].length) {
      return html`<${RankedList} key=${listKey} entries=${overview[order.listField]} order=${order}
        isSearchResult=${Boolean(searchText)} hasSatisfaction=${overview.totals.satisfied > 0}
        axisMax=${axisMax} onEdit=${onEdit} />`;
    }
    return searchText
      ? html`<${EmptyState} title="Nothing matches">No title or id holds “${searchText}”.<//>`
      : html`<${EmptyState} title="Nothing to serve">The feed's rules leave out every item.<//>`;
  }

  const renderCard = (order) => html`<${Card} title=${order.title} description=${order.description}
    className="${order.className} ${order === selectedOrder ? "" : "desktop-only"}">${renderList(order)}<//>`;

  const footnote = [
    `Each bar spans the 95% Wilson interval of the click rate, on a scale from 0 to ${formatPercent(axisMax)};`,
    "a hollow bar needs more data. Arrows show movement over the last 30 seconds.",
  ].join(" ");
  return html`
    <div class="order-toggle">${ORDERS.map(renderToggle)}</div>
    <div class="columns">${ORDERS.map(renderCard)}</div>
    <p class="footnote">${footnote}</p>`;
}

const NoItems = () => html`<div class="card">
  <${EmptyState} title="No items to rank yet">
    Send events to <code>POST /feedback</code> or run <code>unbait replay FILE</code>, and they appear here at once.
  <//>
</div>`;

const OverrideDialog = ({ feed, entry, onClose }) => html`<${Dialog} label="Steer" onClose=${onClose}>
  <h2 dir="auto">${getDisplayTitle(entry)}</h2>
  <${OverrideForm} feed=${feed} item=${entry.item} controls=${entry.controls} onSaved=${onClose} />
<//>`;

const describeTotals = ({ items, totals, model }) =>
  [
    formatQuantity(items, "item"),
    formatQuantity(totals.exposures, "exposure"),
    formatQuantity(totals.clicks, "click"),
    model ? `model\u00a0${model}` : "no model yet",
  ].join(" · ");

export function RankingView({ feed, user = "", q: searchText = "" }) {
  const [pageSize, setPageSize] = useState(PAGE_SIZES[0]);
  const [editedEntry, setEditedEntry] = useState(null);
  const query = new URLSearchParams({ n: pageSize, user, q: searchText });
  const { data: overview, error, path } = usePoll(`${getFeedPath(feed)}/overview?${query}`, 1);
  const closeDialog = () => setEditedEntry(null);

  function renderContent() {
    if (!overview) return html`<${LoadingState} error=${error} />`;
    if (!overview.items) return html`<${NoItems} />`;
    const nextPageSize = overview.by_ctr.length >= pageSize && PAGE_SIZES.find((size) => size > pageSize);
    const showMoreButton =
      nextPageSize &&
      html`<button class="centered" onClick=${() => setPageSize(nextPageSize)}>
        Show the top ${formatCount(nextPageSize)}
      </button>`;
    return html`
      <${StaleNotice} error=${error} />
      ${!searchText && html`<${SummaryStats} overview=${overview} />`}
      <${Notices} overview=${overview} user=${user} />
      <${OrderComparison} overview=${overview} listKey=${path} searchText=${searchText.trim()}
        onEdit=${setEditedEntry} />
      ${showMoreButton}`;
  }

  return html`
    <${PageHeading} title="Live ranking" description=${overview && describeTotals(overview)}>
      <div class="input-row">
        <${DebouncedInput} name="q" value=${searchText} label="Search" placeholder="Search items" />
        <${DebouncedInput} name="user" value=${user} label="Preview as user" placeholder="Preview as user" />
      </div>
    <//>
    ${renderContent()}
    ${editedEntry && html`<${OverrideDialog} feed=${feed} entry=${editedEntry} onClose=${closeDialog} />`}`;
}
