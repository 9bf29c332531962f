// Draws the pipeline's view, and asks for the next while the page can be seen.
import { $, call, count, make, percent, relative, showName } from "../shared/page.js";

const REFRESH_MS = 2000;
const CLASSES_SHOWN = 12;

const bytes = (size) => (size >= 1e6 ? `${(size / 1e6).toFixed(1)} MB` : `${count(size / 1e3)} kB`);
const ms = (value) => (value == null ? "–" : `${count(value)} ms`);
const several = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const capital = (text) => text[0].toUpperCase() + text.slice(1).replaceAll("_", " ");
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

function chart(times, values, format, top = Math.max(...values, 1)) {
  const shape = (tag, attributes) => {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    return node;
  };
  const svg = shape("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": true });
  const [start, end] = [times[0], times.at(-1)];
  const points = values.flatMap((value, i) =>
    value == null ? [] : [[(times[i] - start) / (end - start || 1), 1 - value / top]]);
  if (points.length < 2) return [svg, make("p", "axis", "Nothing to draw yet")];
  svg.append(shape("polygon", { points: [[points[0][0], 1], ...points, [points.at(-1)[0], 1]].join(" ") }));
  svg.append(shape("polyline", { points: points.join(" ") }));
  const span = end - start < 90e3 ? `${count((end - start) / 1e3)} s` : `${count((end - start) / 60e3)} min`;
  return [svg, make("p", "axis", make("span", "", `last ${span}`), make("span", "", `0 to ${format(top)}`))];
}

function accuracyTile({ accuracy, quality, curves }) {
  if (quality.only_class != null) return panel("Rolling accuracy", "–", "Unknown, since the labels name only one class");
  const scored = accuracy.scored
    ? `${percent(accuracy.overall, 1)} overall, of ${count(accuracy.scored)}`
    : "No label has scored it yet";
  return panel("Rolling accuracy", percent(accuracy.rolling, 1), scored, ...chart(curves.time, curves.accuracy, percent, 1));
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
  const { curves, lag, latency_ms: latency } = view;
  return [
    accuracyTile(view),
    panel("Events a second", count(view.events_per_second), `${count(view.events)} in all`,
      ...chart(curves.time, curves.events_per_second, count)),
    panel("Lag in events", view.workers.length ? count(lag.features) : "–",
      `labels ${count(lag.labels)}, internal ${count(lag.arrivals + lag.samples)}`, ...chart(curves.time, curves.lag, count)),
    panel("Median latency", ms(latency.median), `${ms(latency.p99)} at the 99th percentile`,
      ...chart(curves.time, curves.latency_ms, ms)),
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
      ...Object.entries(models.size).map(([name, size]) => row(capital(name), count(size))),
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

function draw(view) {
  showName(view.name);
  $("workers").textContent = several(view.workers.length, "worker");
  $("tiles").replaceChildren(...tiles(view));
  $("panels").replaceChildren(...panels(view));

  $("quality").hidden = !view.quality.classes.length;
  $("quality").replaceChildren(...byClass(view.quality));
  $(view.quality.rare_class == null ? "tiles" : "problems").after($("quality"));

  $("challenger").hidden = !view.challenger;
  if (view.challenger) $("challenger").replaceChildren(...challenge(view.challenger));

  $("streams").hidden = view.models.count < 2;
  $("streams").replaceChildren(make("h2", "", "Busiest streams"), table(
    ["Stream", "Predictions", "Labels", "Accuracy", "Open queries"],
    view.streams.map((s) => [s.name ?? "(none)", count(s.predictions), count(s.labels), percent(s.accuracy, 1), count(s.open_queries)])));

  const { count: total, recent } = view.dead_letters;
  const refused = recent.map((l) => [relative(l.timestamp, view.time), `${l.topic}, partition ${l.partition}, offset ${l.offset}`, l.cause]);
  $("dead-letters").hidden = false;
  $("dead-letters").replaceChildren(make("h2", "", `Dead letters: ${count(total)}`),
    total ? table(["When", "Where", "Cause"], refused) : make("p", "muted", "No input has been refused."),
    ...Object.entries(view.filtered).filter(([, n]) => n).map(([role, n]) => make("p", "muted", `Filtered out of the ${role}: ${count(n)}`)));
}

// Backticks in the advice mark commands and settings.
function notice({ title, advice }) {
  const parts = advice.split("`").map((part, i) => (i % 2 ? make("code", "", part) : part));
  return make("p", "notice", make("strong", "", title), ...parts);
}

async function refresh() {
  const { view, error, state } = await call("api/view").catch(({ message }) => ({ error: message, state: "offline" }));
  Object.assign($("state"), { className: state, textContent: capital(state) });
  const unread = error ? [{ title: "These figures are not current", advice: error }] : [];
  const notices = make("div", "", ...[...unread, ...(view?.problems ?? [])].map(notice));
  if (notices.textContent !== $("problems").textContent) $("problems").replaceChildren(...notices.children);
  if (view && getSelection().isCollapsed) draw(view); // redrawing would drop a selection
}

for (;;) {
  if (!document.hidden) await refresh();
  await new Promise((resume) => setTimeout(resume, REFRESH_MS));
}
