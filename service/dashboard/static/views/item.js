// The item view: one item's counts, score explanation, overrides, headline test and time series.
import { getItemPath } from "../api.js";
import { Badges } from "../components/badges.js";
import { buildPositionChart, buildTimeSeriesChart, ChartCanvas } from "../components/chart.js";
import { HeadlineCard } from "../components/editing/headline-card.js";
import { OverrideForm } from "../components/editing/override-form.js";
import { Card, PageHeading, StatTile } from "../components/layout.js";
import { EmptyState, LoadingState, StaleNotice } from "../components/placeholders.js";
import { ScoreExplanation } from "../components/score-explanation.js";
import { Table } from "../components/table.js";
import {
  computeRate,
  formatCount,
  formatDuration,
  formatFactor,
  formatPercent,
  formatQuantity,
  getDisplayTitle,
} from "../format.js";
import { usePoll } from "../hooks/use-poll.js";
import { buildLink } from "../router.js";
import { html } from "../ui.js";

const computeClickRate = ({ clicks, exposures }) =>
  clicks > exposures ? null : computeRate(clicks, exposures);

// A rank of 0 means that the item was below the recorded ranks.
const RANK_SERIES = [
  { label: "unbait", color: "accent", getValue: (point) => point.place || null },
  { label: "Click rate", color: "danger", getValue: (point) => point.ctr_place || null },
];
const RANK_AXIS = { reverse: true, min: 1, suggestedMax: 10, ticks: { precision: 0 } };
const RATE_SERIES = [
  {
    label: "Satisfied clicks",
    color: "accent",
    getValue: (point) => computeRate(point.satisfied, point.exposures),
  },
  { label: "Clicks", color: "danger", getValue: computeClickRate },
];
const FIELD_COLUMNS = { Field: ([name]) => name, Value: ([, value]) => [value].flat().join(" · ") };

function ItemStats({ exposures, clicks, satisfied, ctr, wilson, reading, typical, explain }) {
  const interval = `${formatPercent(wilson.lower)} to ${formatPercent(wilson.upper)}`;
  const satisfactionRate = typical.satisfaction == null && !satisfied ? null : computeRate(satisfied, clicks);
  const satisfiedClicks = `${formatCount(satisfied)} of ${formatQuantity(clicks, "click")}`;
  const readingNote = reading
    ? `${formatQuantity(reading.readings, "reading")}; typically ${formatDuration(typical.seconds)}`
    : "none reported";
  const pull = explain.headline_pull;
  return html`<div class="stats">
    <${StatTile} label="Click rate" value=${formatPercent(ctr)}
      note="${formatCount(clicks)} of ${formatQuantity(exposures, "exposure")}; likely ${interval}" />
    <${StatTile} label="Clicks that satisfy" value=${formatPercent(satisfactionRate)}
      note="${satisfiedClicks}; typically ${formatPercent(typical.satisfaction)}" />
    <${StatTile} label="Reading time" value=${formatDuration(reading?.seconds)} note=${readingNote} />
    <${StatTile} label="Headline pull" value=${formatFactor(pull)}
      note=${pull == null ? "known after the first training" : "clicks, against an average headline"} />
  </div>`;
}

function HistoryChart({ points, label, series, formatValue, yAxis }) {
  if (!points.length) {
    return html`<${EmptyState} title="No history yet">
      It begins a few seconds after the item's first events.
    <//>`;
  }
  const buildConfig = () => buildTimeSeriesChart(points, series, formatValue, yAxis);
  return html`<div class="card-body"><${ChartCanvas} label=${label} buildConfig=${buildConfig} /></div>`;
}

function ExposuresByPosition({ exposuresByBand }) {
  const [bands, counts] = [Object.keys(exposuresByBand), Object.values(exposuresByBand)];
  if (!bands.length) return html`<${EmptyState} title="Not shown yet">No exposure has been reported.<//>`;
  const chartValues = bands.map((band, index) => `${band}: ${counts[index]}`).join(", ");
  return html`<div class="card-body">
    <${ChartCanvas} label="Exposures by position: ${chartValues}"
      buildConfig=${() => buildPositionChart(bands, counts, formatCount)} />
  </div>`;
}

function FieldTable({ fields }) {
  const rows = Object.entries(fields);
  if (!rows.length) return html`<${EmptyState} title="No fields">Send an item event to give it a title.<//>`;
  return html`<${Table} rows=${rows} columns=${FIELD_COLUMNS} />`;
}

export function ItemView({ feed, item = "", user = "" }) {
  const { data: detail, error } = usePoll(
    `${getItemPath(feed, item)}/story?${new URLSearchParams({ user })}`,
    2,
  );
  const backLink = html`<a class="back-link" href=${buildLink("ranking")}>‹ Live ranking</a>`;
  if (!detail) return html`${backLink}<${LoadingState} error=${error} />`;
  const metadata = html`<span class="item-metadata">
    <${Badges} ...${detail} /><code>${item}</code>${user && `as ${user} sees it`}
  </span>`;
  return html`
    ${backLink}
    <${PageHeading} title=${getDisplayTitle(detail)} description=${metadata} />
    <${StaleNotice} error=${error} />
    <${ItemStats} ...${detail} />
    <div class="columns with-sidebar">
      <${Card} title="Why it ranks here" description="Each factor multiplies the score of a typical item">
        <${ScoreExplanation} detail=${detail} />
      <//>
      <${Card} title="Steer" description="Pins and boosts hold in this feed; hiding and expiry in all">
        <div class="card-body"><${OverrideForm} feed=${feed} item=${item} controls=${detail.controls} /></div>
      <//>
    </div>
    <${HeadlineCard} title="Headline test" feed=${feed} item=${item} test=${detail.headline_test}
      currentHeadline=${String(detail.title ?? "")} />
    <div class="columns">
      <${Card} title="Place over time" description="While it is among the first 200">
        <${HistoryChart} points=${detail.history} label="Its place in each order over time"
          series=${RANK_SERIES} formatValue=${formatCount} yAxis=${RANK_AXIS} />
      <//>
      <${Card} title="Rates over time" description="Per exposure, since the item's first event">
        <${HistoryChart} points=${detail.history}
          label="Its clicks and satisfied clicks per exposure over time"
          series=${RATE_SERIES} formatValue=${formatPercent} />
      <//>
    </div>
    <div class="columns">
      <${Card} title="Exposures by position" description="Lower places are seen less, and count for less">
        <${ExposuresByPosition} exposuresByBand=${detail.exposures_by_position} />
      <//>
      <${Card} title="Fields" description="From its item events; filters and caps use these">
        <${FieldTable} fields=${detail.fields} />
      <//>
    </div>`;
}
