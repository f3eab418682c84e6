// The headlines view: a feed's running headline tests.
import { getFeedPath } from "../api.js";
import { HeadlineCard } from "../components/editing/headline-card.js";
import { ItemLink } from "../components/item-link.js";
import { PageHeading } from "../components/layout.js";
import { EmptyState, LoadingState, StaleNotice } from "../components/placeholders.js";
import { formatCount, formatQuantity } from "../format.js";
import { usePoll } from "../hooks/use-poll.js";
import { buildLink } from "../router.js";
import { html, useRef, useState } from "../ui.js";

const PAGE_SIZES = [10, 50, 200];
const FOOTNOTE =
  "Each bar spans the 95% Wilson interval. " +
  "A test already shows its leader to most readers, so there is no hurry to end it.";

/** Sorts `tests` by first appearance, so that no button moves from under the pointer. */
function useStableOrder(tests) {
  const { current: indexByItem } = useRef(new Map());
  for (const { item } of tests) indexByItem.set(item, indexByItem.get(item) ?? indexByItem.size);
  return tests.toSorted((a, b) => indexByItem.get(a.item) - indexByItem.get(b.item));
}

function NoTests() {
  const baitLink = html`<a href=${buildLink("bait")}>held back by a weak headline</a>`;
  return html`<div class="card">
    <${EmptyState} title="No test is running">
      Open an item and choose “Test headlines”. Those ${baitLink} have most to gain.
    <//>
  </div>`;
}

export function HeadlinesView({ feed }) {
  const [pageSize, setPageSize] = useState(PAGE_SIZES[0]);
  const { data, error } = usePoll(`${getFeedPath(feed)}/headlines?n=${pageSize}`, 2);
  const tests = useStableOrder(data?.tests ?? []);

  const renderTest = (test) => html`
    <${HeadlineCard} key=${test.item} feed=${feed} item=${test.item} test=${test} title=${test.leader}
      heading=${html`<${ItemLink} entry=${{ item: test.item, title: test.leader }} />`} />`;

  function renderContent() {
    if (!data) return html`<${LoadingState} error=${error} />`;
    if (!tests.length) return html`<${NoTests} />`;
    const truncationNote =
      data.total > tests.length && ` These are the ${formatCount(tests.length)} most shown.`;
    const nextPageSize = data.total > pageSize && PAGE_SIZES.find((size) => size > pageSize);
    const showMore = () => setPageSize(nextPageSize);
    return html`
      <${StaleNotice} error=${error} />
      ${tests.map(renderTest)}
      <p class="footnote">${FOOTNOTE}${truncationNote}</p>
      ${nextPageSize && html`<button class="centered" onClick=${showMore}>Show more</button>`}`;
  }

  const testCountText = data?.total ? `${formatQuantity(data.total, "test")} running. ` : "";
  return html`
    <${PageHeading} title="Headline tests"
      description="${testCountText}A headline wins by the readers it satisfies, not by its clicks alone" />
    ${renderContent()}`;
}
