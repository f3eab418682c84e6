// A headline test's results: each arm's counts, interval and probability of being the best.
import { computeRate, formatCount, formatPercent, formatQuantity } from "../../format.js";
import { html } from "../../ui.js";
import { computeAxisMax, IntervalBar } from "../interval-bar.js";

const CONFIDENCE_THRESHOLD = 0.95;
const MIN_EXPOSURES = 30;

/** Never returns 0% or 100%, since no test is certain. */
function formatProbability(probability) {
  if (probability > 0.99) return ">99%";
  return probability < 0.01 ? "<1%" : `${formatCount(probability * 100)}%`;
}

const hasExposures = (test) => test.headlines.some((arm) => arm.exposures);

export function describeTestStatus(test) {
  if (!hasExposures(test)) return "No exposure has named one of these headlines yet.";
  const metric =
    test.by === "clicks" ? "clicks, as this feed reports next to no satisfaction" : "satisfied clicks";
  const status = test.confidence >= CONFIDENCE_THRESHOLD ? "There is a clear leader" : "Too early to call";
  return `Judged by ${metric}. ${status}.`;
}

export function HeadlineResults({ test, onKeep }) {
  const axisMax = computeAxisMax(test.headlines.filter((arm) => arm.exposures >= MIN_EXPOSURES));
  const usesSatisfaction = test.by !== "clicks";
  const [name, unit] = usesSatisfaction
    ? ["Satisfied clicks per exposure", "click and are satisfied"]
    : ["Click rate", "click"];

  function renderArm({ headline, exposures, clicks, satisfied, chance_best, rate, wilson }) {
    const isLeader = headline === test.leader && hasExposures(test);
    const isWinner = isLeader && test.confidence >= CONFIDENCE_THRESHOLD;
    const leaderBadge = html`<span class="badge ${isWinner ? "success" : ""}">
      ${isWinner ? "Clear leader" : "Leading"}
    </span>`;
    const clickRate = formatPercent(computeRate(clicks, exposures));
    const satisfactionRate = formatPercent(computeRate(satisfied, clicks));
    return html`<li key=${headline} class=${isLeader ? "leader" : ""}>
      <div class="item-summary">
        <b dir="auto">${headline}</b>
        <div class="item-metadata">
          ${isLeader && leaderBadge}
          <span>${formatQuantity(exposures, "exposure")}</span>
          ${exposures > 0 && usesSatisfaction && html`<span>${clickRate} click</span>`}
          ${clicks > 0 && usesSatisfaction && html`<span>${satisfactionRate} of clicks satisfy</span>`}
        </div>
      </div>
      <${IntervalBar} name=${name} unit=${unit} rate=${rate} wilson=${wilson}
        isLowData=${exposures < MIN_EXPOSURES} axisMax=${axisMax} />
      <div class="metric"><b>${formatProbability(chance_best)}</b>chance best</div>
      <button class=${isWinner ? "primary" : ""} aria-label="Keep ${headline}"
        onClick=${() => onKeep(headline)}>Keep</button>
    </li>`;
  }

  return html`<ul class="headline-results">${test.headlines.map(renderArm)}</ul>`;
}
