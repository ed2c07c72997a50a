// The code that both pages share: safe text, drawing in place, calls to the API, and common components.
// The server inlines a page's scripts in order, so each sees what the earlier ones declare.
"use strict";

// Text

/** Matches runs of characters that hide or reorder text, and of combining marks past the second in a row. */
const HIDDEN = /((?:(?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]|(?<=\p{M}{2})\p{M})+)/gu;
/** Past this length a text's escapes are not highlighted, as each highlight is an element. */
const MAX_HIGHLIGHTED_LENGTH = 20_000;

const escapeUnit = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
const escapeAll = (run) => run.replace(/[^]/g, escapeUnit);
/** Returns the text with its hidden characters spelt out as escapes. */
const escapeHidden = (text) => text.replace(HIDDEN, escapeAll);

/** Shortens a text to `maxLength` with an ellipsis, without splitting a surrogate pair. */
const clip = (text, maxLength) =>
  text.length > maxLength ? `${text.slice(0, maxLength - 1).replace(/\p{Cs}$/u, "")}…` : text;
const shortId = (id) => id.slice(0, 8);
const formatNumber = (number) => number.toLocaleString("en");
const isPast = (time) => Date.parse(time) <= Date.now();

/** Describes a time relative to now, such as "5m ago" or "in 2h". */
function relativeTime(time) {
  const ahead = Date.parse(time) - Date.now();
  const seconds = Math.floor(Math.abs(ahead) / 1000);
  if (ahead <= 0 && seconds < 10) return "just now";
  const units = Object.entries({ d: 86_400, h: 3600, m: 60 });
  const [unit, size] = units.find(([, length]) => seconds >= length) ?? ["s", 1];
  const span = `${Math.floor(seconds / size)}${unit}`;
  return ahead > 0 ? `in ${span}` : `${span} ago`;
}

// Drawing

/** A description of an element, or of a text node if the tag is `#text`. `draw` makes the page match it. */
class Shape {
  constructor(tag, props, content) {
    Object.assign(this, { tag, props, content });
  }
}

const textShape = (text) => new Shape("#text", {}, text);
const SVG_TAGS = new Set(["svg", "g", "path", "rect", "text", "title"]);
/** Maps each node on the page to its slot among its siblings and the shape that it was last given. */
const drawn = new WeakMap();

/**
 * Builds a shape, as in `h("a.row", { href }, ...children)`. A string is always drawn as text, with its hidden
 * characters spelt out, so no caller can forget to escape it. The prop `key` identifies a child whose position may
 * change. A child with the prop `lingers` is not removed while a person is using it.
 */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const props = children[0]?.constructor === Object ? children.shift() : {};
  return new Shape(tag, { ...props, class: [...classes, props.class].filter(Boolean).join(" ") || null }, children);
}

/**
 * Flattens children into `[slot, shape]` pairs, where a slot identifies a child from one drawing to the next. An absent
 * child keeps its position, so that its coming and going shifts no other.
 */
function assignSlots(children, plain, path = "") {
  return children.flatMap((child, index) => {
    const place = `${path}.${index}`;
    if (Array.isArray(child)) return assignSlots(child, plain, place);
    if (child instanceof Shape) return [[`${child.tag} ${child.props.key ?? place}`, child]];
    if (typeof child !== "string" || !child) return [];
    const parts = plain || child.length > MAX_HIGHLIGHTED_LENGTH ? [escapeHidden(child)] : child.split(HIDDEN);
    const shape = (part, at) => (at % 2 ? h("mark.escape", escapeAll(part)) : textShape(part));
    return assignSlots(parts.map(shape), plain, place);
  });
}

/** Makes `parent` hold `children`. It changes only what differs, and never moves the focus or the selection. */
function draw(parent, ...children) {
  const selection = getSelection();
  const ends = selection.isCollapsed ? [] : [selection.anchorNode, selection.focusNode];
  const inUse = [document.activeElement, ...ends];
  updateChildren(parent, children, (node) => inUse.some((used) => node.contains(used)));
}

/** Adds, removes, reorders and updates the child nodes of `parent` to match `children`. */
function updateChildren(parent, children, isInUse) {
  const wanted = new Map(assignSlots(children, parent instanceof SVGElement));
  const kept = new Map();
  for (const node of Array.from(parent.childNodes)) {
    const { slot, shape } = drawn.get(node) ?? {};
    if (wanted.has(slot)) kept.set(slot, node);
    else if (shape?.props.lingers && isInUse(node)) node.toggleAttribute("data-gone", true);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [slot, shape] of wanted) {
    const node = kept.get(slot) ?? createNode(shape.tag);
    updateNode(node, slot, shape, isInUse);
    while (next && !wanted.has(drawn.get(next).slot)) next = next.nextSibling;
    // Moving a node blurs it, so the others go round one that is in use.
    if (node === next || isInUse(node)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function createNode(tag) {
  if (tag === "#text") return document.createTextNode("");
  return SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
}

/** Brings one node's text, attributes and children in line with `shape`. */
function updateNode(node, slot, shape, isInUse) {
  const before = drawn.get(node)?.shape;
  drawn.set(node, { slot, shape });
  if (shape.tag === "#text") {
    if (node.data !== shape.content && !isInUse(node)) node.data = shape.content;
    return;
  }
  node.removeAttribute("data-gone");
  if (before === shape) return;
  for (const name of Object.keys({ ...before?.props, ...shape.props })) {
    const value = shape.props[name] ?? null;
    if (name === "key" || name === "lingers" || value === (before?.props[name] ?? null)) continue;
    if (name.startsWith("on")) node[name] = value;
    else if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, escapeHidden(String(value)));
  }
  updateChildren(node, shape.content, isInUse);
}

// The API

const REQUEST_TIMEOUT_MS = 20_000;

/** The error for a request that the server answered with a failure status. */
class ApiError extends Error {
  constructor(status, { error, detail }) {
    super(detail ?? error);
    Object.assign(this, { status, code: error });
  }
}

/** Sends a GET, or a POST if there is a `body`, and returns the JSON of the reply. */
async function request(path, credential, body) {
  const headers = credential ? { Authorization: `Bearer ${credential}` } : {};
  const options = { headers, signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) };
  if (body) {
    headers["Content-Type"] = "application/json";
    // With `keepalive` it outlives the page that sent it.
    Object.assign(options, { method: "POST", body: JSON.stringify(body), keepalive: true });
  }
  const response = await fetch(path, options);
  const reply = await response.json();
  if (!response.ok) throw new ApiError(response.status, reply);
  return reply;
}

/** Repeats `work`, pausing longer when it is slow. Returns a function that starts the next round at once. */
function poll(work, intervalMs) {
  let timer;
  let latest = 0;
  async function round() {
    clearTimeout(timer);
    const thisRound = ++latest;
    const startedAt = performance.now();
    await work();
    const rest = Math.max(
      document.hidden ? 5 * intervalMs : intervalMs,
      Math.min(2 * (performance.now() - startedAt), 15_000),
    );
    if (thisRound === latest) timer = setTimeout(round, rest);
  }
  document.addEventListener("visibilitychange", () => document.hidden || round());
  round();
  return round;
}

// Components

/** Maps each status of a task, a run or a node to its label, its tone (a CSS class) and its icon. */
const STATUSES = {
  planned: ["Planned", "quiet", "ring"],
  pending: ["Pending", "quiet", "ring"],
  awaiting_approval: ["Needs approval", "wait", "clock"],
  approved: ["Approved", "busy", "check"],
  expired: ["Expired", "quiet", "clock"],
  awaiting_input: ["Needs an answer", "wait", "question"],
  waiting_user: ["Needs a verdict", "wait", "question"],
  running: ["Running", "busy", "play"],
  verifying: ["Verifying", "busy", "play"],
  verified_success: ["Verified", "good", "check"],
  verified_complete: ["Verified", "good", "check"],
  partially_complete: ["Done, with failures", "bad", "alert"],
  compensated: ["Rolled back", "good", "back"],
  partial: ["Check failed", "bad", "alert"],
  failed: ["Failed", "bad", "cross"],
  budget_exhausted: ["Out of time", "bad", "clock"],
  policy_blocked: ["Blocked", "bad", "ban"],
  recovery_required: ["Outcome unknown", "doubt", "question"],
  cancelled: ["Cancelled", "quiet", "cross"],
  skipped: ["Skipped", "quiet", "dash"],
  paused: ["Paused", "quiet", "pause"],
  suspended: ["Suspended", "quiet", "pause"],
};

function statusStyle(status) {
  const [label, tone, symbol] = STATUSES[status] ?? [status, "quiet", "ring"];
  return { label, tone, symbol };
}

const hasEnded = ({ status }) =>
  ["verified_success", "partial", "failed", "budget_exhausted", "policy_blocked", "cancelled"].includes(status);

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5z";
const ICONS = {
  ring: RING,
  check: `${RING}M5.4 8.2l1.8 1.8l3.4-3.8`,
  cross: `${RING}M6 6l4 4M10 6l-4 4`,
  clock: `${RING}M8 4.8V8l2.1 1.4`,
  question: `${RING}M6.3 6.4a1.75 1.75 0 1 1 2.4 1.6c-.5.2-.7.5-.7 1M8 11.2v.05`,
  alert: `${RING}M8 4.9v3.6M8 11v.05`,
  ban: `${RING}M3.7 3.7l8.6 8.6`,
  dash: `${RING}M5.5 8h5`,
  play: `${RING}M6.8 5.8v4.4L10.3 8z`,
  pause: `${RING}M6.6 6v4M9.4 6v4`,
  back: `${RING}M11 8H5.2M7.4 5.8L5.2 8l2.2 2.2`,
};

const icon = (name) => h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": true }, h("path", { d: ICONS[name] }));

function badge(status) {
  const { label, tone, symbol } = statusStyle(status);
  return h("span.badge", { class: tone, title: status }, icon(symbol), label);
}

const timeLabel = (time) => h("time", { datetime: time, title: new Date(time).toString() }, relativeTime(time));
const notice = (tone, ...words) => h("p.notice", { class: tone }, icon("alert"), h("span", words));

const emptyState = (symbol, heading, ...more) => h("div.empty", icon(symbol), h("h2", heading), more);

const modeTag = (capabilities) => capabilities && h("span.tag.mode", `${capabilities.policy.mode} mode`);

function unsafeBanner(capabilities) {
  const words = " Every guardrail is off: nothing asks for approval, and nothing is confined to the workspace.";
  return capabilities?.policy.unhinged && notice("alarm", h("strong", "Unsafe-local mode."), words);
}

/**
 * Shows text that is folded away until asked for. Lines wrap indented, so that none can pose as the start of another.
 */
function foldedText(title, text) {
  const lines = text.split("\n").map((line) => h("span.line", line));
  return h("details.folded", h("summary", title), h("pre", { tabindex: 0 }, lines));
}

/** Describes what a task acts on: a script, a whole command, both ends of a move, or else its target. */
function describeTarget({ target, request: { operation } }) {
  const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : JSON.stringify(word));
  if (operation.script) return operation.script;
  if (target.startsWith("command:")) return [operation.command, ...(operation.args ?? [])].map(quoted).join(" ");
  return operation.action === "move" ? `${target} → ${operation.destination}` : target;
}

const taskSummary = (task, maxLength) =>
  h("span.action", h("span.capability", task.capability), " ", h("bdi.subject", clip(describeTarget(task), maxLength)));

/**
 * Shows a command for the person to copy into a terminal. Build `line` only from ids, never from what an agent wrote.
 */
function copyableCommand(purpose, line) {
  return h(
    "div.command",
    { key: line, lingers: true },
    h("span.purpose", purpose),
    h("code", line),
    h(
      "button.copy",
      { type: "button", "aria-label": `Copy ${line}`, onmousedown: keepFocus, onclick: copyCommand },
      "Copy",
    ),
  );
}

const keepFocus = (event) => event.preventDefault();

async function copyCommand({ currentTarget: button }) {
  const code = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.dataset.said = "Copied";
  } catch {
    getSelection().selectAllChildren(code);
    button.dataset.said = "Selected";
  }
  announce(button.dataset.said);
  setTimeout(() => delete button.dataset.said, 1500);
}

/** Has a screen reader speak the words. */
const announce = (words) => draw(document.getElementById("spoken"), words);

/** Handles a key press in a list, where the arrow keys, `j` and `k` move the focus between rows. */
function stepThroughRows(event) {
  const step = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 }[event.key];
  if (!step || event.ctrlKey || event.metaKey || event.altKey) return;
  const rows = [...event.currentTarget.querySelectorAll(".row")];
  rows[rows.indexOf(event.target) + step]?.focus();
  event.preventDefault();
}

// Diffs

/**
 * Parses a unified diff into rows. A hunk's header says how long it is, so no line of a file can pose as a file's name.
 */
function parseDiff(diff) {
  const rows = [];
  // These are the next line number on each side, and how many lines each side has left in the current hunk.
  let old = 0;
  let fresh = 0;
  let oldLeft = 0;
  let freshLeft = 0;
  const lines = diff.replace(/\n$/, "").split("\n");
  for (let at = 0; at < lines.length; at++) {
    const line = lines[at];
    const sign = line[0];
    const text = line.slice(1);
    const hunk = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/.exec(line);
    if (hunk) {
      [old, oldLeft, fresh, freshLeft] = hunk.slice(1).map((digits) => Number(digits ?? 1));
      if (rows.at(-1)?.kind !== "file") rows.push({ kind: "note", text: line });
    } else if (oldLeft + freshLeft > 0 && ["+", "-", " "].includes(sign)) {
      const row = { kind: { "+": "added", "-": "removed", " ": "same" }[sign], sign, text };
      if (sign !== "+") {
        row.old = old++;
        oldLeft--;
      }
      if (sign !== "-") {
        row.fresh = fresh++;
        freshLeft--;
      }
      rows.push(row);
    } else if (line.startsWith("--- ") && lines[at + 1]?.startsWith("+++ ")) {
      rows.push({ kind: "file", text: fileTitle(line.slice(4), lines[++at].slice(4)) });
    } else {
      rows.push({ kind: "note", text: line });
    }
  }
  return rows;
}

function fileTitle(from, to) {
  const old = from.replace(/^a\//, "");
  const fresh = to.replace(/^b\//, "");
  if (from === "/dev/null") return `${fresh} (new)`;
  if (to === "/dev/null") return `${old} (deleted)`;
  return old === fresh ? fresh : `${old} → ${fresh}`;
}

/**
 * Where one line replaces one other, marks the words that differ. It skips text that is not ASCII, as only ASCII can be
 * cut anywhere.
 */
function markChangedWords(rows) {
  for (const [at, removed] of rows.entries()) {
    const added = rows[at + 1];
    if (removed.kind !== "removed" || added?.kind !== "added") continue;
    if (rows[at - 1]?.kind === "removed" || /[^\t -~]/.test(removed.text + added.text)) continue;
    const [oldWords, newWords] = [removed, added].map((row) => row.text.split(/\b/));
    const shortest = Math.min(oldWords.length, newWords.length);
    let head = 0;
    let tail = 0;
    while (head < shortest && oldWords[head] === newWords[head]) head++;
    while (head + tail < shortest && oldWords.at(-1 - tail) === newWords.at(-1 - tail)) tail++;
    const cut = (words) => [
      words.slice(0, head),
      words.slice(head, words.length - tail),
      words.slice(words.length - tail),
    ];
    if (head + tail)
      [removed.parts, added.parts] = [oldWords, newWords].map((words) => cut(words).map((part) => part.join("")));
  }
}

/** Splits text so that its tabs are drawn as tabs, and not spelt out as hidden characters. */
const withTabs = (text = "") => text.split("\t").map((part, at) => [at > 0 && textShape("\t"), part]);

function diffRow({ kind, sign, text, old, fresh, parts: [head, changed, tail] = [text] }) {
  if (!sign) return h("div", { class: kind }, text);
  return h(
    "div.change",
    { class: kind, "data-old": old, "data-new": fresh },
    h("span.sign", sign),
    h("code", withTabs(head), changed && h("b", withTabs(changed)), withTabs(tail)),
  );
}

function diffView({ preview, undoable }) {
  if (!preview) return null;
  const rows = parseDiff(preview);
  markChangedWords(rows);
  const [added, removed] = ["added", "removed"].map((kind) => rows.filter((row) => row.kind === kind).length);
  const isCutShort = rows.at(-1).kind === "note" && rows.at(-1).text.startsWith("\\ The preview ends here");
  const title = rows[0].kind === "file" ? rows.shift().text : "Change";
  return h(
    "figure.diff",
    h(
      "figcaption",
      h("bdi", title),
      added > 0 && h("span.good", `+${formatNumber(added)}`),
      removed > 0 && h("span.bad", `−${formatNumber(removed)}`),
      isCutShort && h("strong.wait", "Only the start is shown"),
      undoable === false && h("strong.bad", "Cannot be undone"),
    ),
    h("div.lines", { tabindex: 0, role: "group", "aria-label": "Diff" }, rows.map(diffRow)),
  );
}
