// One ranked list, with each item's rank change, click rate and satisfaction rate.
import { describeMissingData } from "../descriptions.js";
import { computeRate, formatCount, formatPercent, getDisplayTitle } from "../format.js";
import { usePreviousRanks } from "../hooks/use-previous-ranks.js";
import { useReorderAnimation } from "../hooks/use-reorder-animation.js";
import { html } from "../ui.js";
import { Badges } from "./badges.js";
import { IntervalBar } from "./interval-bar.js";
import { ItemLink } from "./item-link.js";

function RankChange({ previousRank, rank }) {
  if (!previousRank) {
    return html`<span class="rank-change increase" title="Joined this list in the last 30 seconds">
      new
    </span>`;
  }
  if (previousRank === rank) return html`<span class="rank-change"></span>`;
  const [direction, className] = previousRank > rank ? ["Up", "increase"] : ["Down", "decrease"];
  const distance = Math.abs(previousRank - rank);
  const label = `${direction} ${distance} in the last 30 seconds`;
  return html`<span class="rank-change ${className}" role="img" aria-label=${label} title=${label}>
    ${distance}
  </span>`;
}

const SatisfactionRate = ({ satisfied, clicks }) => html`<div class="metric">
  <b>${formatPercent(computeRate(satisfied, clicks))}</b>satisfy
</div>`;

/** `order.rankField` and `order.otherRankField` name an entry's rank in this order and in the other one. */
export function RankedList({ entries, order, isSearchResult, hasSatisfaction, axisMax, onEdit }) {
  const getPreviousRank = usePreviousRanks(entries);
  const listRef = useReorderAnimation();

  function renderRow(entry, index) {
    const otherRank = entry[order.otherRankField];
    const missingData = describeMissingData(entry);
    const rankChange = html`<${RankChange} previousRank=${getPreviousRank(entry.item)} rank=${index + 1} />`;
    return html`<li key=${entry.item} data-item=${entry.item}>
      <div class="rank">
        <b>${formatCount(isSearchResult ? entry[order.rankField] : index + 1)}</b>
        ${!isSearchResult && rankChange}
      </div>
      <div class="item-summary">
        <${ItemLink} entry=${entry} />
        <div class="item-metadata">
          <${Badges} ...${entry} />
          ${otherRank && html`<span>No. ${formatCount(otherRank)} ${order.otherOrderLabel}</span>`}
          ${missingData && html`<span class="low-data-warning">${missingData}</span>`}
        </div>
      </div>
      <${IntervalBar} name="Click rate" unit="click" rate=${entry.ctr} wilson=${entry.wilson}
        isLowData=${!entry.enough_data} axisMax=${axisMax} />
      ${hasSatisfaction && html`<${SatisfactionRate} ...${entry} />`}
      <button class="icon-button edit-button" aria-label="Steer ${getDisplayTitle(entry)}"
        title="Pin, boost, hide or expire" onClick=${() => onEdit(entry)}>···</button>
    </li>`;
  }

  return html`<ol class="ranked-list" ref=${listRef}>${entries.map(renderRow)}</ol>`;
}
