// The dashboard's frame, which opens the view that the address names, keeps it current, and says when that fails.
//
// A view is `{ title, load(), draw(), close?() }`. `load` fetches, and is called again every round. `draw` returns
// shapes, and is called only once a `load` has finished.
"use strict";

const TOKEN = new URLSearchParams(location.search).get("token");
const POLL_INTERVAL_MS = 1000;
const RECENT_TASKS = 8;

/**
 * The state that every view may read. `latest` holds the newest tasks and the counts. `loadError` is the failure of the
 * last refresh, and `refreshedAt` is the time of the last one that succeeded.
 */
const home = { capabilities: null, latest: null, refreshedAt: null, loadError: null };
/** The open view, with its tab and whether it has loaded. */
let current = null;

const get = (path) => request(`/api/${path}`, TOKEN);

function viewFor(hash) {
  const [path, query] = hash.split("?");
  const [, tab, id] = path.split("/");
  if (tab === "tasks") return { tab, view: id ? taskView(id) : tasksView(new URLSearchParams(query)) };
  if (tab === "workflows") return { tab, view: id ? runView(id) : runsView() };
  return { tab: "", view: overviewView() };
}

async function refresh() {
  const shown = current;
  const loadView = () =>
    shown.view.load().then(
      () => Object.assign(shown, { isLoaded: true, refusal: null }),
      (error) => {
        if (!(error instanceof ApiError) || error.status === 401) throw error;
        shown.refusal = error;
      },
    );
  try {
    // A policy lasts as long as its server, so it is read again only after a break.
    if (!home.capabilities || home.loadError) home.capabilities = await get("capabilities");
    home.latest = await get(`tasks?limit=${RECENT_TASKS}`);
    if (!document.hidden || !shown.isLoaded) await loadView();
    Object.assign(home, { loadError: null, refreshedAt: new Date() });
  } catch (error) {
    home.loadError = error;
  }
  redraw();
}

function redraw() {
  const waiting = home.latest?.attentionCount;
  document.title = escapeHidden(`${waiting ? `(${formatNumber(waiting)}) ` : ""}${current.view.title} · MELRA`);
  draw(document.getElementById("tabs"), tabs(waiting));
  draw(document.getElementById("standing"), connectionStatus());
  draw(document.getElementById("banners"), unsafeBanner(home.capabilities), errorBanner());
  draw(document.getElementById("view"), h("div.view", { key: current.visit }, mainView()));
}

let frameRequest = 0;

/** Redraws at the next animation frame, so that a burst of changes costs one drawing. */
function redrawSoon() {
  cancelAnimationFrame(frameRequest);
  frameRequest = requestAnimationFrame(redraw);
}

function tabs(waiting) {
  const tab = (name, label, extra) =>
    h("a", { href: `#/${name}`, "aria-current": name === current.tab ? "page" : null }, label, extra);
  const count = waiting > 0 && h("span.count", formatNumber(waiting), h("span.unseen", " needing attention"));
  return [tab("", "Overview", count), tab("tasks", "Tasks"), tab("workflows", "Workflows")];
}

function connectionStatus() {
  const indicator = (tone, word) => [modeTag(home.capabilities), h("span.pulse", { class: tone }, word)];
  if (home.loadError) return indicator("bad", "Disconnected");
  return home.refreshedAt ? indicator("good", "Live") : indicator("quiet", "Connecting");
}

function errorBanner() {
  const { loadError, refreshedAt } = home;
  if (!loadError) return null;
  const age = refreshedAt ? ` This page is as of ${refreshedAt.toTimeString().slice(0, 8)}.` : "";
  if (loadError.status === 401) {
    return notice("wait", "The server has a new token. Open the Console link that it printed when it started.", age);
  }
  const cause =
    loadError instanceof ApiError ? `MELRA cannot read its records: ${loadError.message}.` : "MELRA is not answering.";
  return notice("wait", cause, age, " It will catch up when ", h("code", "melra serve --http"), " is back.");
}

function mainView() {
  const { view, tab, refusal, isLoaded } = current;
  if (refusal) {
    const isMissing = refusal.status === 404;
    const words = isMissing ? "The id may be mistyped, belong to another home, or have been pruned." : refusal.message;
    const back = h("a.button", { href: `#/${tab}` }, `All ${tab}`);
    return emptyState("question", isMissing ? "Not found" : "This cannot be shown", h("p", words), tab && back);
  }
  return isLoaded ? view.draw() : !home.loadError && h("p.loading", "Loading…");
}

function openView() {
  current?.view.close?.();
  current = { ...viewFor(location.hash), visit: (current?.visit ?? 0) + 1 };
  redraw();
}

openView();
const refreshNow = poll(refresh, POLL_INTERVAL_MS);

addEventListener("hashchange", () => {
  openView();
  document.getElementById("view").focus({ preventScroll: true });
  scrollTo(0, 0);
  refreshNow();
});

addEventListener("resize", redrawSoon);

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input")) return;
  const search = document.querySelector("input[type=search]");
  search?.focus();
  if (search) event.preventDefault();
});
