// A rate and its 95% Wilson interval, on an axis from 0 to `axisMax`.
import { formatPercent } from "../format.js";
import { html } from "../ui.js";

/** Returns an `axisMax` that covers the upper bound of each entry's interval. */
export function computeAxisMax(entries) {
  const maxUpperBound = Math.max(0, ...entries.map((entry) => entry.wilson.upper));
  return Math.min(1, maxUpperBound * 1.05 || 1);
}

export function IntervalBar({ name, unit, rate, wilson: { lower, upper }, isLowData, axisMax }) {
  const getOffset = (value) => `${Math.min(value / axisMax, 1) * 100}%`;
  const bounds = `${formatPercent(lower)} and ${formatPercent(upper)}`;
  const label = `${name} ${formatPercent(rate)}, likely between ${bounds}`;
  const rangeStyle = { left: getOffset(lower), right: `calc(100% - ${getOffset(upper)})` };
  return html`<div class="interval ${isLowData ? "low-data" : ""}" role="img" aria-label=${label}
    title=${label}>
    <span><b>${formatPercent(rate)}</b> ${rate != null && unit}</span>
    <div class="interval-track">
      <div class="interval-range" style=${rangeStyle}></div>
      ${rate != null && html`<div class="interval-estimate" style=${{ left: getOffset(rate) }}></div>`}
    </div>
  </div>`;
}
