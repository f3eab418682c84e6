// Explains an item's rank: as text, and as a chart of the factors whose product is its score.
import { describeMissingData } from "../descriptions.js";
import {
  formatCount,
  formatDuration,
  formatFactor,
  formatPercent,
  formatQuantity,
  formatSignedPercent,
} from "../format.js";
import { html } from "../ui.js";
import { buildAxis, ChartCanvas, getThemeColor } from "./chart.js";

/** A factor is described in text if it is above this value or below its reciprocal. */
const MIN_LISTED_FACTOR = 1.08;
/** The chart clips log2(factor) to plus or minus this value. */
const MAX_LOG2_FACTOR = 4;

/** By key of `explain`: the label, the text for a factor above 1, and the text for one below 1. */
const FACTOR_TEXTS = {
  content: [
    "Content",
    "Content like this tends to draw readers.",
    "Content like this tends to draw few readers.",
  ],
  usual_headline: [
    "Its usual headline",
    "Content like this seldom relies on a catchy headline.",
    "Content like this often relies on a catchy headline, as bait does.",
  ],
  headline: [
    "Headline",
    "Its headline draws more readers than most.",
    "Its headline draws fewer readers than most.",
  ],
  clicks: ["Its own clicks", "It gets more clicks than expected.", "It gets fewer clicks than expected."],
  position: [
    "Position",
    "It was shown low in lists, so its clicks count for more.",
    "It was shown high in lists, so its clicks count for less.",
  ],
  age: [
    "Age",
    "It is fresh, and readers of this feed prefer fresh items.",
    "It has aged, and readers of this feed prefer fresher items.",
  ],
  satisfaction: [
    "Satisfaction",
    "Readers who open it are satisfied more often than usual.",
    "Readers who open it are satisfied less often than usual.",
  ],
  personal_taste: ["This user's taste", "It suits this user.", "It does not suit this user."],
  session: [
    "This visit",
    "It is like what this reader has just read.",
    "It is unlike what this reader has just read, or like what they passed over.",
  ],
  context: [
    "Device and place",
    "Readers in this situation tend to choose items like it.",
    "Readers in this situation tend to pass over items like it.",
  ],
  repeats: [
    "Seen before",
    "This reader has met it before, and readers of this feed come back to such items.",
    "This reader has already been shown it, or has opened it.",
  ],
  sample_size: ["Thin evidence", "", "The evidence is still thin, so its score is kept cautious."],
  editor: ["Editor's boost", "An editor has boosted it.", "An editor has lowered it."],
};
/** These are omitted when they equal 1. */
const OPTIONAL_FACTORS = [
  "usual_headline",
  "age",
  "personal_taste",
  "session",
  "context",
  "repeats",
  "editor",
];

/** Returns the score's factors, each relative to the typical item's. */
function listFactors({ explain, typical }) {
  const satisfaction = typical.satisfaction ? explain.satisfaction / typical.satisfaction : 1;
  const values = { ...explain, satisfaction };
  return Object.entries(FACTOR_TEXTS)
    .map(([key, [label, increaseText, decreaseText]]) => {
      const value = values[key] ?? 1;
      return { key, label, value, text: value > 1 ? increaseText : decreaseText };
    })
    .filter(({ key, value }) => !OPTIONAL_FACTORS.includes(key) || Math.abs(value - 1) > 1e-4);
}

function describeVerdict({ verdict, pull, satisfaction, seconds, typical, by_satisfaction, by_reading }) {
  if (!verdict) return null;
  const evidence = [
    by_satisfaction &&
      `${formatPercent(satisfaction)} of its clicks satisfy, against ${formatPercent(typical.satisfaction)} for a typical item`,
    by_reading && `readers stay ${formatDuration(seconds)}, against ${formatDuration(typical.seconds)}`,
  ]
    .filter(Boolean)
    .join(", and ");
  const clicks = `${formatFactor(pull)} the typical clicks`;
  if (verdict !== "bait") return `A better headline could lift it. It wins only ${clicks}, yet ${evidence}.`;
  return `This is bait. It wins ${clicks}, but ${evidence}. Only the clicks that satisfy count towards its place.`;
}

function describeRank({ excluded, flagged, controls: { pin }, place, ctr_place, items }) {
  if (excluded) return `It is not served in this feed: ${excluded}.`;
  const scoreRank = `No. ${formatCount(place)} of ${formatQuantity(items, "item")}`;
  return [
    `On the evidence it is ${scoreRank}, and No. ${formatCount(ctr_place)} by click rate.`,
    pin && `An editor has pinned it to place ${pin}.`,
    flagged && "It has more clicks than exposures. Clicks that followed no exposure do not move it.",
  ]
    .filter(Boolean)
    .join(" ");
}

function buildFactorChart(factors) {
  const logFactors = factors.map(({ value }) =>
    Math.max(-MAX_LOG2_FACTOR, Math.min(MAX_LOG2_FACTOR, Math.log2(value))),
  );
  const axisMax = Math.ceil(Math.max(1, ...logFactors.map(Math.abs)));
  const backgroundColor = logFactors.map((logFactor) => getThemeColor(logFactor < 0 ? "danger" : "accent"));
  const grid = { tickLength: 0, color: ({ tick }) => getThemeColor(tick?.value ? "divider" : "text-muted") };
  const callbacks = { label: (context) => formatFactor(factors[context.dataIndex].value) };
  const formatTick = (logFactor) => formatFactor(2 ** logFactor);
  return {
    type: "bar",
    data: {
      labels: factors.map(({ label }) => label),
      datasets: [{ data: logFactors, backgroundColor, borderRadius: 4, maxBarThickness: 18 }],
    },
    options: {
      indexAxis: "y",
      plugins: { legend: { display: false }, tooltip: { callbacks } },
      scales: {
        x: buildAxis(formatTick, {
          min: -axisMax,
          max: axisMax,
          grid,
          ticks: { stepSize: 1, maxTicksLimit: 9 },
        }),
        y: buildAxis(null, { grid: { display: false }, ticks: { autoSkip: false } }),
      },
    },
  };
}

const renderFactor = ({ key, value, text }) => html`<li key=${key}>
  <b class=${value > 1 ? "increase" : "decrease"}>${formatSignedPercent(value - 1)}</b>${text}
</li>`;

/** `detail` is the response of the item's `/story` route. */
export function ScoreExplanation({ detail }) {
  const factors = listFactors(detail);
  const getMagnitude = ({ value }) => Math.abs(Math.log(value));
  const listedFactors = factors
    .filter((factor) => getMagnitude(factor) > Math.log(MIN_LISTED_FACTOR))
    .sort((a, b) => getMagnitude(b) - getMagnitude(a));
  const headlineNote = detail.headline_test && "These figures cover all its headlines.";
  const missingData = detail.exposures_needed && describeMissingData(detail);
  const chartValues = factors.map(({ label, value }) => `${label} ${formatFactor(value)}`).join(", ");
  return html`<div class="card-body score-explanation">
    <p class="summary">${describeRank(detail)} ${describeVerdict(detail)} ${headlineNote}</p>
    <ul>${listedFactors.map(renderFactor)}</ul>
    ${missingData && html`<p>Its click rate ${missingData} to be reliable.</p>`}
    <${ChartCanvas} label="The factors of its score: ${chartValues}"
      buildConfig=${() => buildFactorChart(factors)} />
  </div>`;
}
