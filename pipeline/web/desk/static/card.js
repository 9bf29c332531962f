// Draws one query.
import { $, make, relative } from "../shared/page.js";

const FEATURES_UNFOLDED = 12;

export function draw(card) {
  $("drove").hidden = true;
  $("event").scrollTop = 0;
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
}

// Marks the columns that drove the guess, and shows those that were folded away.
export function mark(card, names) {
  const folded = card.features.slice(FEATURES_UNFOLDED).filter(({ name }) => names.includes(name));
  $("features").prepend(...folded.map(feature));
  const columns = [...$("event").querySelectorAll("dt, .feature > :first-child")];
  const drivers = columns.filter(({ textContent }) => names.includes(textContent));
  for (const node of drivers) node.classList.add("drove");
  $("drove").hidden = !drivers.length;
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

const number = (value) => String(value ?? "missing");
