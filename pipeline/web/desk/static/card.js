// Draws one query.
import { $, make, percent, relative } from "../shared/page.js";

const FEATURES_UNFOLDED = 12;

export function draw(card, answer) {
  $("event-id").textContent = card.id;
  const times = `asked ${relative(card.asked_at)} · expires ${relative(card.expires_at)}`;
  $("event-about").textContent = card.stream == null ? times : `${card.stream} · ${times}`;
  $("picture").hidden = !card.picture;
  if (card.picture) $("picture").src = card.picture;
  const texts = card.named.filter(({ field }) => field === "texts");
  $("texts").replaceChildren(...texts.flatMap(({ name, value }) => detail(name, value)));
  const values = card.named.filter(({ field }) => field !== "texts");
  $("fields").replaceChildren(
    ...values.flatMap(({ name, value }) => detail(name, String(value ?? "missing"))),
    ...Object.entries(card.fields ?? {}).flatMap(([name, text]) => detail(name, linked(text))),
  );

  const rows = card.features;
  const unfold = () => $("more-features").replaceChildren(...($("more").open ? rows : []).slice(FEATURES_UNFOLDED).map(feature));
  $("features").replaceChildren(...rows.slice(0, FEATURES_UNFOLDED).map(feature));
  $("more").ontoggle = unfold;
  unfold();
  $("more").hidden = rows.length <= FEATURES_UNFOLDED;
  $("more").firstChild.textContent = `Most unusual first; show ${rows.length} of ${card.feature_count}`;
  $("legend").hidden = !rows.length;

  $("guess").textContent = card.guess == null ? "The model has no guess" : `The model guesses “${card.guess}”`;
  $("reason").textContent = card.reason;
  const classes = card.classes.toSorted((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  $("classes").classList.toggle("short", classes.every(({ name }) => name.length < 4));
  $("classes").replaceChildren(...classes.map((each) => choice(each, card.guess, answer)));
  $("known").replaceChildren(...classes.map(({ name }) => new Option(name, name)));
}

function detail(name, content) {
  return [make("dt", "", name), Object.assign(make("dd", "", content), { dir: "auto" })];
}

function linked(text) {
  if (!/^https?:\/\/\S+$/i.test(text)) return text;
  return Object.assign(make("a", "", text), { href: text, target: "_blank", rel: "noopener noreferrer" });
}

function feature({ name, value, spread: [low, lower, , upper, high] }) {
  const place = (x) => (high > low ? (100 * (x - low)) / (high - low) : 50);
  const usual = make("i", "usual"), dot = make("i", "dot");
  Object.assign(usual.style, { left: `${place(lower)}%`, width: `${place(upper) - place(lower)}%` });
  dot.style.left = `${place(value)}%`;
  dot.hidden = value == null;
  const range = Object.assign(make("span", "range", usual, dot), { title: `${number(low)} to ${number(high)}` });
  return make("div", "feature", make("span", "", name), make("b", "", number(value)), range);
}

function number(value) {
  if (value == null) return "missing";
  return String(Number.isInteger(value) ? value : +value.toPrecision(5));
}

function choice({ name, key, probability }, guess, answer) {
  const share = probability == null ? "" : percent(probability);
  const parts = [key ? make("kbd", "", key) : "", make("b", "", name), make("span", "muted", share)];
  const button = make("button", name === guess ? "guessed" : "", ...parts);
  button.style.setProperty("--share", share || "0%");
  button.onclick = (event) => event.detail < 2 && answer(name); // a double click answers once
  return button;
}
