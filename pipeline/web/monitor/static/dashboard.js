// Draws the pipeline's view, and asks for the next while the page can be seen.
import { $, call, clock, count, make, offerSignOut, percent, relative, showName } from "../shared/page.js";
import { chart } from "./chart.js";

const REFRESH_MS = 2000;
const CLASSES_SHOWN = 12;
const OLD_MS = 30_000; // from which the last label's age is shown
let turns = 0;

const bytes = (size) => (size >= 1e6 ? `${(size / 1e6).toFixed(1)} MB` : `${count(size / 1e3)} kB`);
const span = () => $("spans").elements.span.value;
const rate = (value) => (value > 0 && value < 10 ? value.toPrecision(2) : count(value));
const ms = (value) => (value == null ? "–" : `${count(value)} ms`);
const several = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const row = (name, value) => make("div", "row", make("span", "", name), make("b", "", value));

function panel(title, headline, note, ...rest) {
  const head = [make("h2", "", title), make("p", "big", headline), make("p", "muted", note)];
  return make("section", "panel", ...head, ...rest);
}

function barred(name, share, value, kind = "") {
  const bar = make("span", `bar ${kind}`);
  bar.style.setProperty("--share", percent(share || 0, 1));
  return make("div", "row barred", make("span", "", name), bar, make("b", "", value));
}

function table(heads, rows) {
  const line = (tag, cells) => make("tr", "", ...cells.map((cell) => make(tag, "", cell)));
  return make("table", "", line("th", heads), ...rows.map((cells) => line("td", cells)));
}

function accuracyTile({ accuracy, quality, time }, curves, marks) {
  if (quality.only_class != null) return panel("Rolling accuracy", "–", "Unknown, since the labels name only one class");
  const isOld = accuracy.scored_at && time - accuracy.scored_at > OLD_MS;
  const scored = !accuracy.scored ? "No label has scored it yet"
    : isOld ? make("span", "old", `The last label was ${relative(accuracy.scored_at, time)}`)
    : `${percent(accuracy.overall, 1)} overall, of ${count(accuracy.scored)}`;
  return panel("Rolling accuracy", percent(accuracy.rolling, 1), scored, chart(curves.time, curves.accuracy, percent, { top: 1, marks }));
}

function streams({ streams: shown, past, time }) {
  if (!shown.length) return [make("p", "muted", "No stream has that in its name.")];
  return shown.map(({ name, lately, usual, fall, predictions, open_queries: open, scored_at: at }) => {
    const marks = past.marks.filter((mark) => mark.streams.includes(name ?? ""));
    const notes = [fall > 0 && `down from ${percent(usual)}`, several(predictions, "prediction"), open && `${count(open)} open`,
      at && time - at > OLD_MS && `last label ${relative(at, time)}`];
    return make("div", fall > 0 ? "stream fallen" : "stream", row(name ?? "(none)", percent(lately)),
      make("p", "muted", notes.filter(Boolean).join(" · ")), chart(past.time, past.streams[name ?? ""], percent, { top: 1, marks }));
  });
}

function input({ events, columns }) {
  const change = ([before, after], format) => (format(before) === format(after) ? format(after) : `${format(before)} → ${format(after)}`);
  const rows = columns.map((c) => [c.column, percent(c.moved), change(c.typical, (value) => value ?? "–"), change(c.missing, percent), clock(c.against, true)]);
  return [make("h2", "", "What changed in the input"),
    make("p", "muted", `The newest ${count(events)} events against earlier ones. ${rows.length ? "" : "No column has moved by more than chance would."}`),
    ...(rows.length ? [table(["Column", "Moved", "Typical value", "Missing", "Against"], rows)] : [])];
}

function byClass({ classes, rare_class: rare, log_loss: loss, caveat }) {
  const first = classes.toSorted((a, b) => (b.name === rare) - (a.name === rare)).slice(0, CLASSES_SHOWN);
  const rows = first.map((c) => [c.name, ...[c.precision, c.recall, c.average_precision].map((share) => percent(share, 1)), count(c.rows)]);
  const notes = [rare != null && `“${rare}” is rare, so accuracy says little of it.`, loss != null && `The log loss is ${loss.toFixed(3)}.`, caveat];
  return [make("h2", "", "By class, on recent labels"), make("p", "muted", notes.filter(Boolean).join(" ")),
    table(["Class", "Precision", "Recall", "Average precision", "Labelled"], rows)];
}

function challenge({ kind, rows, rests_on: basis, text, accuracy, log_loss: loss }) {
  const line = (name, { champion, challenger, difference, interval }, format) => {
    const signed = (value) => `${value < 0 ? "−" : "+"}${format(Math.abs(value))}`;
    return [name, format(champion), format(challenger), signed(difference), interval.map(signed).join(" to ")];
  };
  const head = [make("h2", "", `Challenger: ${kind}`), make("p", "muted", `${text} Both are scored on the same ${count(rows)} recent ${basis}.`)];
  if (!accuracy) return head;
  return [...head, table(["", "Model", "Challenger", "Difference", "95% interval"],
    [line("Accuracy", accuracy, (share) => percent(share, 1)), line("Log loss", loss, (value) => value.toFixed(3))])];
}

function tiles(view) {
  const { lag, latency_ms: latency, past } = view, curves = span() === "minutes" ? view.curves : past;
  return [
    accuracyTile(view, curves, past.marks),
    panel("Events a second", rate(view.events_per_second), `${count(view.events)} in all`, chart(curves.time, curves.events_per_second, rate)),
    panel("Lag in events", view.workers.length ? count(lag.features) : "–",
      `labels ${count(lag.labels)}, internal ${count(lag.arrivals + lag.samples)}`, chart(curves.time, curves.lag, count)),
    panel("Median latency", ms(latency.median), `${ms(latency.p99)} at the 99th percentile`, chart(curves.time, curves.latency_ms, ms)),
  ];
}

function panels({ labels, queries, models, drift, accuracy, classes, predictions }) {
  const outcome = (name, number, kind) => barred(name, number / labels.read, percent(labels.read ? number / labels.read : null, 1), kind);
  const closed = (name, number, kind) => barred(name, number / queries.asked, count(number), kind);
  const mix = classes.map((each) => each.recent ?? each.predictions / predictions);
  const change = accuracy.rolling != null ? 100 * (accuracy.rolling - accuracy.overall) : null;
  return [
    panel("Labels", labels.read ? `${percent(labels.joined / labels.read)} joined` : "None yet",
      `${count(labels.read)} read, with a window of ${labels.window}`,
      outcome("Joined", labels.joined), outcome("Too late", labels.late, "lost"),
      outcome("Matched nothing", labels.unmatched, "lost"),
      outcome("Corrections", labels.corrected),
      outcome("Repeated", labels.duplicate + labels.conflicting - labels.corrected, "lost"), outcome("Refused", labels.refused, "lost"),
      ...(labels.silence ? [row(`Silent events taught as ${labels.silence}`, count(labels.silent))] : [])),
    panel("Queries", `${count(queries.open)} open`,
      `${count(queries.asked)} asked, on a budget of ${queries.budget}${queries.opening ? ` plus ${count(queries.opening)} at the start` : ""}`,
      barred("Budget spent", queries.budget_spent, percent(queries.budget_spent)),
      closed("Answered", queries.answered), closed("Got their label", queries.labelled),
      closed("Expired", queries.expired, "lost"), closed("Withdrawn", queries.withdrawn, "lost")),
    panel("Model size", bytes(models.bytes), several(models.count, `${models.kind} model`),
      row("Labels learned", count(models.labels)),
      ...Object.entries(models.size).map(([name, size]) => row(capital(name).replaceAll("_", " "), count(size))),
      row("Guessed right when it asked", percent(accuracy.on_answers))),
    panel("Class mix", count(predictions), classes[0]?.recent == null ? "predictions" : "predictions; the shares are the last minute's",
      make("div", "mix", ...classes.map(({ name }, i) => barred(name, mix[i] / Math.max(...mix), percent(mix[i], 1))))),
    panel("Drift signals", percent(drift.class_mix_shift), "of the last minute's class mix differs from the overall mix",
      row("Rolling accuracy against overall", change == null ? "–" : `${change > 0 ? "+" : ""}${change.toFixed(1)} points`),
      ...(drift.detected == null ? [] : [
        row("Drifts that the model detected", count(drift.detected)),
        row("Of those, in the last minute", count(drift.detected_lately))])),
  ];
}

// Redrawing would drop a selection, or the value under the pointer, so only that part waits.
function put(id, children) {
  const node = $(id), selection = getSelection();
  node.hidden = !children;
  const isSelected = !selection.isCollapsed && selection.containsNode(node, true);
  node.classList.toggle("held", isSelected);
  if (isSelected) return;
  const fresh = children || [], kept = [...node.children].findIndex((child) => child.querySelector(".chart:hover"));
  if (kept < 0 || fresh.length !== node.children.length) node.replaceChildren(...fresh);
  else fresh.forEach((child, i) => i === kept || node.children[i].replaceWith(child));
}

function deadLetters({ dead_letters: { count: total, recent }, filtered, time }) {
  const refused = recent.map((l) => [relative(l.timestamp, time), `${l.topic}, partition ${l.partition}, offset ${l.offset}`, l.cause]);
  return [make("h2", "", `Dead letters: ${count(total)}`),
    total ? table(["When", "Where", "Cause"], refused) : make("p", "muted", "No input has been refused."),
    ...Object.entries(filtered).filter(([, n]) => n).map(([role, n]) => make("p", "muted", `Filtered out of the ${role}: ${count(n)}`))];
}

function draw(view) {
  showName(view.name);
  $("workers").textContent = several(view.workers.length, "worker");
  put("tiles", tiles(view));
  put("panels", panels(view));
  put("quality", view.quality.classes.length > 0 && byClass(view.quality));
  const above = $(view.quality.rare_class == null ? "tiles" : "problems");
  if (above.nextElementSibling !== $("quality")) above.after($("quality"));
  put("challenger", view.challenger && challenge(view.challenger));
  put("input", view.input && input(view.input));
  $("streams").hidden = view.models.count < 2;
  put("stream-list", view.models.count > 1 && streams(view));
  put("dead-letters", deadLetters(view));
}

// Backticks in the advice mark commands and settings.
function notice({ title, advice, since }) {
  const parts = advice.split("`").map((part, i) => (i % 2 ? make("code", "", part) : part));
  return make("p", "notice", make("strong", "", since ? `${title}, since ${clock(since, true)}` : title), ...parts);
}

async function refresh() {
  const query = new URLSearchParams({ span: span(), stream: $("search").value }), turn = ++turns;
  const { view, error, state, desk, guarded } = await call(`api/view?${query}`).catch(({ message }) => ({ error: message, state: "offline" }));
  if (turn !== turns) return;
  const title = state === "offline" ? `The worker at ${location.host} is down or frozen` : "Kafka cannot be read";
  const problems = [...(error ? [{ title, advice: `${capital(error).replace(/\.?$/, ".")} These figures are not current.` }] : []), ...(view?.problems ?? [])];
  const text = state === "running" && problems.length ? several(problems.length, "problem") : capital(state);
  Object.assign($("state"), { className: problems.length ? "" : state, textContent: text });
  const notices = make("div", "", ...problems.map(notice));
  if (notices.textContent !== $("problems").textContent) put("problems", [...notices.children]);
  if (state !== "offline") offerSignOut(guarded);
  if (desk) Object.assign($("desk"), { href: desk, hidden: false });
  if (view) draw(view);
}

$("spans").onchange = $("search").oninput = refresh;
for (;;) {
  if (!document.hidden) await refresh();
  await new Promise((resume) => setTimeout(resume, REFRESH_MS));
}
