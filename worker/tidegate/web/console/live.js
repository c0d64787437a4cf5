import { ask, askJson, byId, chip, make, marked, number, say } from "./page.js";

const TARGETS = ["race", "religion", "gender", "sexuality", "origin", "disability", "other"];
const RELABELS = { h: ["Hate", "hate"], o: ["Offensive", "offensive"], n: ["Normal", "normal"] };
const CLOSED_SHOWN = 3;

const list = byId("cases");
const rows = new Map(); // By post id.
const decided = []; // For undoing.
let asked = 0;
let refusal = null;

const when = (time) => new Date(time).toLocaleString([], { dateStyle: "short", timeStyle: "short" });
const current = () => list.querySelector("li:focus-within");

// By key: the button's name, and the label that it stores.
function decisions({ alert, state }) {
  const others = Object.entries(RELABELS).filter(([, [, label]]) => label !== alert.alerted_for);
  const verdicts = state === "deleted" ? [] : [["c", ["Confirm", alert.alerted_for]], ...others];
  return new Map([...verdicts, ["d", ["Dismiss", null]]]);
}

function fill(row, item) {
  const { alert, latest, state } = item;
  if (row.item?.review_id !== item.review_id) row.classList.remove("shown");
  const hadFocus = row.contains(document.activeElement);
  row.item = item;
  const since = { edited: `edited since, and now ${latest.label ?? latest.status}`, deleted: "deleted" }[state];
  const score = alert.alerted_for === "hate" ? alert.scores.hate : 1 - alert.scores.normal;
  const chips = [chip(`${alert.alerted_for} ${score.toFixed(2)}`, alert.alerted_for), alert.targets.map((name) => chip(name))];
  const about = [alert.author_id && `by ${alert.author_id}`, when(alert.posted_at ?? alert.scored_at), alert.truncated && "an excerpt"];
  const text = Object.assign(marked(alert.text, alert.text_spans), { onclick: () => reveal(row, true) });
  const buttons = [...decisions(item)]
    .map(([key, [name]]) => make("button", { onclick: () => decide(row, key) }, name, make("kbd", { ariaHidden: "true" }, key.toUpperCase())));
  row.replaceChildren(
    make("div", { className: "bar" },
      make("div", { className: "chips" }, ...chips, since && chip(since, "state")),
      make("bdi", { className: "faint about" }, [alert.post_id, ...about].filter(Boolean).join(" · "))),
    ...(state === "deleted" ? [] : [text]),
    make("div", { className: "actions" },
      state !== "deleted" && make("button", { className: "show", onclick: () => reveal(row) }), buttons),
  );
  reveal(row, row.classList.contains("shown"));
  if (hadFocus) row.focus({ preventScroll: true });
}

function reveal(row, shown = !row.classList.contains("shown")) {
  row.classList.toggle("shown", shown);
  row.querySelector(".post")?.setAttribute("aria-hidden", !shown);
  row.querySelector(".show")?.replaceChildren(shown ? "Hide" : "Show", make("kbd", { ariaHidden: "true" }, "S"));
}

function remove(row) {
  if (row === current()) (row.nextElementSibling ?? row.previousElementSibling)?.focus();
  rows.delete(row.item.alert.post_id);
  row.remove();
}

// The row in hand keeps its focus and its place on the screen, so a key or a click never lands on another post.
function showCases(cases, full) {
  const held = current() ?? list.querySelector("li:hover");
  const top = held?.getBoundingClientRect().top;
  const wanted = cases.map((item) => {
    const row = rows.get(item.alert.post_id) ?? make("li", { className: "card", tabIndex: 0 });
    rows.set(item.alert.post_id, row);
    if (row.item?.latest.event_id !== item.latest.event_id) fill(row, item);
    return row;
  });
  if (held && full && !wanted.includes(held)) wanted.push(held);
  [...list.children].filter((row) => !wanted.includes(row)).forEach(remove);
  const fixed = [current(), held].find((row) => wanted.includes(row));
  const at = wanted.indexOf(fixed);
  if (wanted.some((row, index) => list.children[index] !== row)) {
    if (!fixed) list.append(...wanted);
    fixed?.before(...wanted.slice(0, at));
    fixed?.after(...wanted.slice(at + 1));
  }
  if (held?.isConnected) scrollBy(0, held.getBoundingClientRect().top - top);
}

function incident(event) {
  const what = { target: "toward", thread: "in thread", author: "from author" }[event.kind];
  const count = event.state === "open" ? `opened at ${number(event.alerts)} alerts` : `${number(event.alerts)} alerts`;
  return make("div", { className: `incident ${event.state}` },
    make("strong", {}, `Raid ${what} `, make("bdi", {}, event.key)),
    make("span", { className: "faint" }, `${event.state === "open" ? "Open" : "Closed"} · from ${when(event.started_at)} · ${count}`));
}

async function refresh() {
  const [turn, target] = [++asked, byId("target").value];
  try {
    const queue = await askJson(`v1/queue${target && `?target=${target}`}`);
    if (turn !== asked || byId("view-live").hidden) return;
    say(refusal ?? queue.trouble);
    const open = queue.incidents.filter((event) => event.state === "open").length;
    byId("incidents").replaceChildren(...queue.incidents.slice(0, open + CLOSED_SHOWN).map(incident));
    showCases(queue.cases, queue.waiting > queue.cases.length);
    const precision = queue.judged ? `precision ${Math.round(100 * queue.precision)}% of ${number(queue.judged)} reviewed` : "none reviewed";
    byId("tally").textContent = `${number(queue.waiting)} waiting · ${precision}`;
    byId("calm").hidden = queue.waiting > 0 || Boolean(queue.trouble);
  } catch (error) {
    if (!byId("view-live").hidden) say(error.message);
  }
}

async function change(work) {
  try {
    byId("last").textContent = await work();
    refusal = null;
  } catch (error) {
    refusal = `Not saved. ${error.message}`;
  }
  byId("undo").hidden = !decided.length;
  refresh();
}

function decide(row, key) {
  const { review_id, alert } = row.item;
  const label = decisions(row.item).get(key)[1];
  change(async () => {
    await ask("v1/reviews", { method: "POST", body: { post_id: alert.post_id, review_id, label } });
    if (decided.at(-1) !== review_id) decided.push(review_id);
    remove(row);
    return label ? `Saved as ${label}.` : "Dismissed, with no verdict.";
  });
}

function undo() {
  if (!decided.length) return;
  change(async () => {
    await ask(`v1/reviews/${decided.at(-1)}`, { method: "DELETE" });
    decided.pop();
    return "Taken back.";
  });
}

function onKey(event) {
  if (byId("view-live").hidden || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select")) return;
  const [key, row] = [event.key.toLowerCase(), current()];
  if (key === "j" || key === "arrowdown") (row ? row.nextElementSibling : list.firstElementChild)?.focus();
  else if (key === "k" || key === "arrowup") (row ? row.previousElementSibling : list.firstElementChild)?.focus();
  else if (event.repeat) return;
  else if (key === "u") undo();
  else if (row && key === "s") reveal(row);
  else if (row && decisions(row.item).has(key)) decide(row, key);
  else return;
  event.preventDefault();
}

export function startLive() {
  byId("target").append(...TARGETS.map((name) => make("option", {}, name)));
  byId("target").addEventListener("change", refresh);
  byId("undo").addEventListener("click", undo);
  addEventListener("keydown", onKey);
  (async function poll() {
    if (!byId("view-live").hidden && !document.hidden) await refresh();
    setTimeout(poll, 1000);
  })();
  return refresh;
}
