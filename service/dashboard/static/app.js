// The entry point: the header, and the view that the route selects.
import { apiKeyStore, isAuthError, onlineStore } from "./api.js";
import { ApiKeyDialog, ApiKeyForm, openApiKeyDialog } from "./components/api-key.js";
import { EmptyState } from "./components/placeholders.js";
import { Toast } from "./components/toast.js";
import { pausedStore, usePoll } from "./hooks/use-poll.js";
import { buildLink, routeStore, updateRoute } from "./router.js";
import { html, render, useEffect, useRef } from "./ui.js";
import { BaitView } from "./views/bait.js";
import { ControlsView } from "./views/controls.js";
import { HeadlinesView } from "./views/headlines.js";
import { HealthView } from "./views/health.js";
import { ItemView } from "./views/item.js";
import { RankingView } from "./views/ranking.js";

const TAB_LABELS = {
  ranking: "Ranking",
  bait: "Bait",
  headlines: "Headlines",
  controls: "Controls",
  health: "Health",
};
const VIEWS = {
  ranking: RankingView,
  bait: BaitView,
  headlines: HeadlinesView,
  controls: ControlsView,
  health: HealthView,
  item: ItemView,
};

const NotFoundView = () => html`<${EmptyState} title="There is no such page">
  <a href=${buildLink("ranking")}>See the ranking</a>
<//>`;

const OfflineBanner = () => html`<p class="offline-banner" role="alert">
  The connection to unbait is lost. These are the last figures; trying again…
</p>`;

function AppHeader({ view, feed, feeds }) {
  const isOnline = onlineStore.useValue();
  const isPaused = pausedStore.useValue();
  const apiKey = apiKeyStore.useValue();
  const status = !isOnline ? "Offline" : isPaused ? "Paused" : "Live";
  const tabs = Object.entries(TAB_LABELS).map(
    ([name, label]) =>
      html`<a href=${buildLink(name)} aria-current=${name === view ? "page" : null}>${label}</a>`,
  );
  const feedOptions = [...new Set([...feeds, feed])].map(
    (name) => html`<option key=${name} value=${name}>${name}</option>`,
  );
  return html`<header class="app-header">
    <a class="brand" href=${buildLink("ranking")}>
      <img src="static/logo.svg" alt="" width="26" height="26" />unbait
    </a>
    <nav aria-label="Views">${tabs}</nav>
    <div class="toolbar">
      <label class="inline"><span class="desktop-only">Feed</span>
        <select aria-label="Feed" value=${feed}
          onChange=${(event) => updateRoute({ feed: event.target.value })}>${feedOptions}</select>
      </label>
      <button class="connection-status ${status.toLowerCase()}"
        title=${isPaused ? "Resume updates" : "Pause updates"}
        onClick=${() => pausedStore.set(!isPaused)}><i></i>${status}</button>
      ${apiKey && html`<button onClick=${openApiKeyDialog}>Key</button>`}
    </div>
  </header>`;
}

function App() {
  const { view, ...parameters } = routeStore.useValue();
  const { data, error } = usePoll("feeds", 5);
  const isOnline = onlineStore.useValue();
  const mainRef = useRef();
  const isMountedRef = useRef(false);
  useEffect(() => {
    document.title = `${TAB_LABELS[view] ?? "Item"} · unbait`;
    if (isMountedRef.current) {
      mainRef.current.focus({ preventScroll: true });
      scrollTo(0, 0);
    }
    isMountedRef.current = true;
  }, [view, parameters.item]);

  const View = Object.hasOwn(VIEWS, view) ? VIEWS[view] : NotFoundView;
  const content = isAuthError(error)
    ? html`<section class="card key-prompt">
        <${ApiKeyForm} errorMessage=${apiKeyStore.get() && error.message} />
      </section>`
    : html`<${View} key=${JSON.stringify([view, parameters.feed, parameters.item])} ...${parameters} />`;
  return html`
    <button class="skip-link" onClick=${() => mainRef.current.focus()}>Skip to content</button>
    <${AppHeader} view=${view} feed=${parameters.feed} feeds=${data?.feeds ?? []} />
    ${!isOnline && html`<${OfflineBanner} />`}
    <main ref=${mainRef} tabindex="-1">${content}</main>
    <${ApiKeyDialog} />
    <${Toast} />`;
}

// The second click of a double-click may hit a button that the first click moved under the pointer.
function ignoreRepeatedClick(event) {
  if (event.detail < 2 || !event.target.closest("button, .checkbox-label")) return;
  event.preventDefault();
  event.stopPropagation();
}

addEventListener("click", ignoreRepeatedClick, { capture: true });
render(html`<${App} />`, document.getElementById("app"));
