// The bait view: the items with a verdict, and a scatter plot of pull against satisfaction.
import { getFeedPath, sendRequest } from "../api.js";
import {
  buildAxis,
  buildAxisTitle,
  ChartCanvas,
  getThemeColor,
  LEGEND_OPTIONS,
} from "../components/chart.js";
import { ItemLink } from "../components/item-link.js";
import { Card, PageHeading } from "../components/layout.js";
import { EmptyState, LoadingState, StaleNotice } from "../components/placeholders.js";
import { Table } from "../components/table.js";
import {
  formatCount,
  formatDuration,
  formatFactor,
  formatPercent,
  formatQuantity,
  getDisplayTitle,
} from "../format.js";
import { useAction } from "../hooks/use-action.js";
import { usePoll } from "../hooks/use-poll.js";
import { buildLink } from "../router.js";
import { html } from "../ui.js";

const VERDICT_SERIES = [
  { verdict: "bait", label: "Bait", color: "danger", pointStyle: "triangle", pointRadius: 6 },
  { verdict: "held_back", label: "Weak headline", color: "info", pointStyle: "rectRot", pointRadius: 6 },
  { verdict: null, label: "No verdict", color: "text-faint", pointStyle: "circle", pointRadius: 4 },
];

/** Returns a dataset of two dashed lines: horizontal at `typicalY`, and vertical at a pull of 1. */
const buildReferenceLines = (typicalY, xMax, yMax) => ({
  label: "Typical",
  data: [
    { x: 0, y: typicalY },
    { x: xMax, y: typicalY },
    { x: 1, y: null },
    { x: 1, y: 0 },
    { x: 1, y: yMax },
  ],
  showLine: true,
  pointStyle: "line",
  pointRadius: 0,
  pointHitRadius: 0,
  borderColor: getThemeColor("text-faint"),
  borderDash: [4, 4],
  borderWidth: 1,
});

function openClickedItem(_event, [activeElement]) {
  const point = activeElement?.element.$context.raw.point;
  if (point) location.assign(buildLink("item", { item: point.item }));
}

function buildScatterChart({ points, typical }) {
  // A feed that reports only reading times is plotted by those.
  const [metric, formatMetric, metricLabel] =
    typical.satisfaction == null
      ? ["seconds", formatDuration, "Reading time"]
      : ["satisfaction", formatPercent, "Clicks that satisfy"];
  const datasets = VERDICT_SERIES.map(({ verdict, color, ...style }) => ({
    ...style,
    data: points
      .filter((point) => point.verdict === verdict && point[metric] != null)
      .map((point) => ({ x: point.pull, y: point[metric], point })),
    backgroundColor: `${getThemeColor(color)}cc`,
    borderColor: getThemeColor(color),
    pointHoverRadius: 8,
    clip: 10,
  }));
  const xMax = Math.ceil(Math.max(2, ...points.map((point) => point.pull)) * 2) / 2;
  const yMax =
    metric === "seconds" ? Math.ceil(Math.max(...points.map((point) => point.seconds)) / 10) * 10 : 1;
  const callbacks = {
    title: ([context]) => context && getDisplayTitle(context.raw.point),
    label: ({ raw }) => `Pull ${formatFactor(raw.x)}; ${metricLabel.toLowerCase()} ${formatMetric(raw.y)}`,
  };
  const xTitle = buildAxisTitle("Pull: clicks against a typical item");
  return {
    type: "scatter",
    data: { datasets: [...datasets, buildReferenceLines(typical[metric], xMax, yMax)] },
    options: {
      onClick: openClickedItem,
      plugins: { legend: LEGEND_OPTIONS, tooltip: { callbacks, filter: (context) => context.raw.point } },
      scales: {
        x: buildAxis(formatFactor, { min: 0, max: xMax, title: xTitle, ticks: { maxTicksLimit: 9 } }),
        y: buildAxis(formatMetric, { min: 0, max: yMax, title: buildAxisTitle(metricLabel) }),
      },
    },
  };
}

function ScatterCard({ data }) {
  const { points, tested } = data;
  const truncationNote = tested > points.length ? `, and the ${points.length} most shown plotted` : "";
  const description =
    `${formatQuantity(tested, "item")} tested${truncationNote}. ` +
    "Bait lies at the lower right, and weak headlines at the upper left.";
  const content = points.some((point) => (point.satisfaction ?? point.seconds) != null)
    ? html`<div class="card-body">
        <${ChartCanvas} className="tall" buildConfig=${() => buildScatterChart(data)}
          label="Each item's pull against its satisfaction. The tables below list those with a verdict." />
      </div>`
    : html`<${EmptyState} title="Nothing to plot yet">
        This needs items with 30 exposures or more, and likes, saves or reading times.
      <//>`;
  return html`<${Card} title="Pull against satisfaction" description=${description}>${content}<//>`;
}

const markSignificance = (text, isSignificant) =>
  isSignificant ? html`<b title="Significant">${text}<sup>*</sup></b>` : text;

const VERDICT_COLUMNS = {
  Item: (entry) => html`<${ItemLink} entry=${entry} />`,
  "#Pull": (entry) => formatFactor(entry.pull),
  "#Satisfy": (entry) => markSignificance(formatPercent(entry.satisfaction), entry.by_satisfaction),
  "#Read": (entry) => markSignificance(formatDuration(entry.seconds), entry.by_reading),
  "#Clicks": (entry) => formatCount(entry.clicks),
};

function VerdictCard({ title, description, entries, total, emptyTitle }) {
  const totalBadge = html`<span class="badge">${formatCount(total)}</span>`;
  const content = entries.length
    ? html`<${Table} stacked rows=${entries} columns=${VERDICT_COLUMNS} getKey=${(entry) => entry.item} />`
    : html`<${EmptyState} title=${emptyTitle}>An item is listed only once the evidence is significant.<//>`;
  const truncationNote = `These are the ${entries.length} most clicked. The export has up to 10,000.`;
  return html`<${Card} title=${title} description=${description} aside=${totalBadge}>
    ${content}
    ${total > entries.length && html`<p class="card-body">${truncationNote}</p>`}
  <//>`;
}

function BaitReport({ data, error }) {
  const { satisfaction, seconds } = data.typical;
  const typicalValues = `${formatPercent(satisfaction)} satisfy, ${formatDuration(seconds)} read`;
  const footnote = [
    `* Significantly different from a typical item (${typicalValues}),`,
    "at 5% corrected for the number of items tested.",
    "Every listed item's pull is significant too, after correcting for position.",
  ].join(" ");
  return html`
    <${StaleNotice} error=${error} />
    <${ScatterCard} data=${data} />
    <div class="columns align-start">
      <${VerdictCard} title="Bait" description="Strong pull, with poor satisfaction or short reading"
        entries=${data.bait} total=${data.bait_total} emptyTitle="No bait found" />
      <${VerdictCard} title="Held back by a weak headline"
        description="Few open it, and those who do are glad"
        entries=${data.held_back} total=${data.held_back_total} emptyTitle="None found" />
    </div>
    <p class="footnote">${footnote}</p>`;
}

async function downloadCsv(feed) {
  const response = await sendRequest(`${getFeedPath(feed)}/bait?format=csv&n=10000`);
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: `bait-${feed}.csv` }).click();
  URL.revokeObjectURL(href);
}

export function BaitView({ feed }) {
  const { data, error } = usePoll(`${getFeedPath(feed)}/bait`, 2);
  const [runAction, errorAlert] = useAction();
  return html`
    <${PageHeading} title="Bait and weak headlines"
      description="Where the clicks that an item wins and the satisfaction that it gives disagree">
      <button onClick=${() => runAction(() => downloadCsv(feed), "Exported.")}>Export CSV</button>
    <//>
    ${errorAlert}
    <${data ? BaitReport : LoadingState} data=${data} error=${error} />`;
}
