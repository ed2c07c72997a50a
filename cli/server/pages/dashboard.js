// The dashboard's frame: which view the address names, keeping it current, and saying when that fails.
//
// A view is `{ title, load(), draw(), close?() }`. `load` fetches, and is called again every round. `draw` returns
// shapes, and is called only once a `load` has finished.
"use strict";

const TOKEN = new URLSearchParams(location.search).get("token");
const REST_MS = 1000;
const RECENT_TASKS = 8;

/** What every view may read. `latest` is the newest tasks, with the counts. */
const home = { capabilities: null, latest: null, heardAt: null, trouble: null };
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
        if (!(error instanceof Refusal) || error.status === 401) throw error;
        shown.refusal = error;
      },
    );
  try {
    // A policy lasts as long as its server, so it is read again only after a break.
    if (!home.capabilities || home.trouble) home.capabilities = await get("capabilities");
    home.latest = await get(`tasks?limit=${RECENT_TASKS}`);
    if (!document.hidden || !shown.isLoaded) await loadView();
    Object.assign(home, { trouble: null, heardAt: new Date() });
  } catch (error) {
    home.trouble = error;
  }
  redraw();
}

function redraw() {
  const waiting = home.latest?.attentionCount;
  document.title = visible(`${waiting ? `(${figure(waiting)}) ` : ""}${current.view.title} · MELRA`);
  draw(document.getElementById("tabs"), tabs(waiting));
  draw(document.getElementById("standing"), standing());
  draw(document.getElementById("banners"), unsafeBanner(home.capabilities), troubleBanner());
  draw(document.getElementById("view"), h("div.view", { key: current.visit }, mainView()));
}

let frameRequest = 0;

/** For changes that come in bursts. */
function redrawSoon() {
  cancelAnimationFrame(frameRequest);
  frameRequest = requestAnimationFrame(redraw);
}

function tabs(waiting) {
  const tab = (name, label, extra) =>
    h("a", { href: `#/${name}`, "aria-current": name === current.tab ? "page" : null }, label, extra);
  const count = waiting > 0 && h("span.count", figure(waiting), h("span.unseen", " needing attention"));
  return [tab("", "Overview", count), tab("tasks", "Tasks"), tab("workflows", "Workflows")];
}

function standing() {
  const [tone, word] = home.trouble
    ? ["bad", "Disconnected"]
    : home.heardAt
      ? ["good", "Live"]
      : ["quiet", "Connecting"];
  return [modeTag(home.capabilities), h("span.pulse", { class: tone }, word)];
}

function troubleBanner() {
  const { trouble, heardAt } = home;
  if (!trouble) return null;
  const age = heardAt ? ` This page is as of ${heardAt.toTimeString().slice(0, 8)}.` : "";
  if (trouble.status === 401) {
    return notice("wait", "The server has a new token. Open the Console link that it printed when it started.", age);
  }
  const cause =
    trouble instanceof Refusal ? `MELRA cannot read its records: ${trouble.message}.` : "MELRA is not answering.";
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
  return isLoaded ? view.draw() : !home.trouble && h("p.loading", "Loading…");
}

function openView() {
  current?.view.close?.();
  current = { ...viewFor(location.hash), visit: (current?.visit ?? 0) + 1 };
  redraw();
}

openView();
const refreshNow = poll(refresh, REST_MS);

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
