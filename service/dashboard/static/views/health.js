// The health view: throughput, delay, the holdout's lift, model versions and rejected records.
import { sendWrite } from "../api.js";
import { buildPositionChart, buildTimeSeriesChart, ChartCanvas } from "../components/chart.js";
import { getEditorName } from "../components/editing/audit-fields.js";
import { Card, PageHeading, StatTile } from "../components/layout.js";
import { EmptyState, LoadingState, StaleNotice } from "../components/placeholders.js";
import { Table } from "../components/table.js";
import {
  formatCount,
  formatDateTime,
  formatDuration,
  formatPercent,
  formatQuantity,
  formatSignedPercent,
} from "../format.js";
import { useAction } from "../hooks/use-action.js";
import { usePoll } from "../hooks/use-poll.js";
import { html } from "../ui.js";

const HOLDOUT_COLUMNS = {
  Group: (arm) => arm.label,
  "#Users": (arm) => formatCount(arm.users),
  "#Exposures": (arm) => formatCount(arm.exposures),
  "#Rate": (arm) => formatPercent(arm.rate),
};
const REJECT_COLUMNS = {
  "Reason and record": ({ reason, record }) =>
    html`<span class="cell-text">${reason}</span><code>${record}</code>`,
  When: ({ time }) => html`<time>${formatDateTime(time)}</time>`,
};

function MetricChart({ points, label, field, formatValue }) {
  if (!points.some((point) => point[field])) {
    return html`<${EmptyState} title="No traffic">No event was counted in the last five minutes.<//>`;
  }
  const series = [{ label, color: "accent", getValue: (point) => point[field] }];
  return html`<div class="card-body">
    <${ChartCanvas} label="${label} over the last five minutes"
      buildConfig=${() => buildTimeSeriesChart(points, series, formatValue)} />
  </div>`;
}

function describeLift({ lower, upper }) {
  if (lower > 0) return "The ranking is ahead";
  return upper < 0 ? "The ranking is behind" : "No clear difference yet";
}

function HoldoutLift({ share, lift }) {
  if (!share) {
    return html`<${EmptyState} title="No holdout is running">
      Start unbait with <code>--holdout 0.05</code> to measure the lift on your own traffic.
    <//>`;
  }
  if (!lift)
    return html`<${EmptyState} title="Too early to tell">Both groups need a few users with clicks.<//>`;
  const arms = [
    { ...lift.ranked, label: "unbait's ranking" },
    { ...lift.holdout, label: `Holdout, ${formatPercent(share)} of users` },
  ];
  const interval = `${formatSignedPercent(lift.lower)} to ${formatSignedPercent(lift.upper)}`;
  return html`
    <div class="card-body holdout-lift">
      <strong>${formatSignedPercent(lift.lift)}</strong>
      <p><b>${describeLift(lift)}</b> in ${lift.measure}. The 95% interval is ${interval}.</p>
    </div>
    <${Table} rows=${arms} columns=${HOLDOUT_COLUMNS} />`;
}

function PositionCurve({ curve, bands }) {
  if (!curve) return html`<${EmptyState} title="Not learned yet">The first training fits it.<//>`;
  const [labels, values] = [bands.slice(1), curve.slice(1)]; // Band 0 is for unknown positions.
  const chartValues = labels.map((label, index) => `${label}: ${formatPercent(values[index])}`).join(", ");
  return html`<div class="card-body">
    <${ChartCanvas} label="Attention by position: ${chartValues}"
      buildConfig=${() => buildPositionChart(labels, values, formatPercent)} />
  </div>`;
}

function ModelHoldNotice({ hold, onRelease }) {
  const since = formatDateTime(hold.since);
  return html`<div class="notice model-hold">
    <span>A rollback has held model ${hold.version} since ${since}. No scheduled training replaces it.</span>
    <button onClick=${onRelease}>Release</button>
  </div>`;
}

function sendRollback(method, parameters) {
  return sendWrite(method, `rollback?${new URLSearchParams({ ...parameters, editor: getEditorName() })}`);
}

function ModelVersions({ serving: servedVersion, hold, versions, trainings: [lastTraining] }) {
  const [runAction, errorAlert] = useAction();
  const serveVersion = (version) =>
    runAction(() => sendRollback("POST", { version }), `Serving model ${version} until it is released.`);
  const releaseHold = () =>
    runAction(() => sendRollback("DELETE"), "Released. The next training can be promoted.");

  function renderState({ version }) {
    if (version === servedVersion) return html`<span class="badge success">Serving</span>`;
    const verb = version < servedVersion ? "Roll back to" : "Serve";
    return html`<button onClick=${() => serveVersion(version)}>${verb} ${version}</button>`;
  }

  const columns = {
    Version: (model) => html`<b>Model\u00a0${model.version}</b>`,
    Trained: (model) => html`<time>${formatDateTime(model.trained)}</time>`,
    Device: (model) => model.device,
    "#Examples": (model) => formatCount(model.examples),
    "#State": renderState,
  };
  const table = versions.length
    ? html`<${Table} stacked rows=${versions} columns=${columns} getKey=${(model) => model.version} />`
    : html`<${EmptyState} title="No model yet">
        Until the first training, the ranking rests on the counts alone.
      <//>`;
  const outcome = lastTraining?.promoted ? "promoted" : "not promoted";
  const trainingNote = lastTraining && `The last training was ${outcome}: ${lastTraining.reason}.`;
  return html`
    ${table}
    ${hold && html`<${ModelHoldNotice} hold=${hold} onRelease=${releaseHold} />`}
    ${errorAlert}
    ${trainingNote && html`<p class="card-body">${trainingNote}</p>`}`;
}

function RejectedRecords() {
  const { data, error } = usePoll("rejects?n=20", 5);
  if (!data) return html`<${LoadingState} error=${error} />`;
  if (!data.rejects.length) {
    return html`<${EmptyState} title="No rejected records">
      Records that cannot be read are kept here, with the reason.
    <//>`;
  }
  return html`<${Table} stacked rows=${data.rejects} columns=${REJECT_COLUMNS} />`;
}

function HealthStats({ status: { events, lag }, points }) {
  const lastDelay = points.findLast((point) => point.delay != null)?.delay;
  return html`<div class="stats">
    <${StatTile} label="Events a second" value=${formatCount(points.at(-1)?.events_per_second)}
      note="${formatCount(events.counted)} counted in all" />
    <${StatTile} label="Lag" value=${formatCount(lag)}
      note=${lag == null ? "the log cannot be reached" : "records waiting to be counted"} />
    <${StatTile} label="Delay" value=${formatDuration(lastDelay)} note="from an event to the feed" />
    <${StatTile} label="Rejected" value=${formatCount(events.rejected)}
      note="and ${formatQuantity(events.duplicate, "duplicate")} ignored" />
  </div>`;
}

export function HealthView() {
  const polls = [usePoll("status", 2), usePoll("vitals", 2), usePoll("models", 3)];
  const [status, vitals, models] = polls.map((poll) => poll.data);
  const error = polls.find((poll) => poll.error)?.error;
  const heading = html`<${PageHeading} title="Health" description="The whole service, over all feeds" />`;
  if (!(status && vitals && models)) return html`${heading}<${LoadingState} error=${error} />`;
  const { points } = vitals;
  return html`
    ${heading}
    <${StaleNotice} error=${vitals.problem ? { status: 503, message: vitals.problem } : error} />
    <${HealthStats} status=${status} points=${points} />
    <div class="columns">
      <${Card} title="Throughput" description="Events counted a second">
        <${MetricChart} points=${points} label="Events a second" field="events_per_second"
          formatValue=${formatCount} />
      <//>
      <${Card} title="Delay" description="Median time from the log to the feed">
        <${MetricChart} points=${points} label="Delay" field="delay" formatValue=${formatDuration} />
      <//>
      <${Card} title="Holdout lift" description="Against users who get the plain Wilson order">
        <${HoldoutLift} ...${vitals.holdout} />
      <//>
      <${Card} title="Position curve" description="The attention that each place gets, against the first">
        <${PositionCurve} curve=${models.position_curve} bands=${vitals.bands} />
      <//>
      <${Card} title="Models" description="A rollback holds until it is released, or a training is requested">
        <${ModelVersions} ...${models} />
      <//>
      <${Card} title="Rejected records" description="The newest 20"><${RejectedRecords} /><//>
    </div>`;
}
