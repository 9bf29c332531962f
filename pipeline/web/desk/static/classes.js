// The classes on offer: the likely ones, a search of the rest, and the adding of a new one.
import { $, make, percent } from "../shared/page.js";

const ALL_SHOWN = 12, LIKELY = 8, NEAR = 3;
const plain = (name) => name.normalize("NFKC").toLowerCase().replace(/\s+/g, " ").trim();
const byName = (a, b) => a.name.localeCompare(b.name, "en", { numeric: true });
let card = null, answer = null;

export function offer(shown, onAnswer) {
  if (shown !== card) $("typed").value = "";
  [card, answer] = [shown, onAnswer];
  draw();
}

function draw() {
  const typed = plain($("typed").value), chance = ({ name }) => card.probabilities[name] || 0;
  const found = card.classes.filter(({ name }) => plain(name).includes(typed)).sort(byName);
  // A few classes keep their places, so that the hand learns them.
  const shown = found.length <= ALL_SHOWN ? found : found.sort((a, b) => chance(b) - chance(a)).slice(0, LIKELY);
  $("classes").classList.toggle("short", shown.every(({ name }) => name.length < 4));
  $("classes").replaceChildren(...shown.map(choice));
  $("typed").placeholder = card.classes.length > ALL_SHOWN ? `Search all ${card.classes.length} classes` : "Another class";
}

function choice({ name, key }) {
  const share = typeof card.probabilities[name] === "number" ? percent(card.probabilities[name]) : "";
  const button = make("button", name === card.guess ? "guessed" : "", key ? make("kbd", "", key) : "", make("b", "", name), make("span", "muted", share));
  button.style.setProperty("--share", share || "0%");
  button.onclick = () => answer(name);
  return button;
}

// Levenshtein's, so that two letters in the wrong order are 2 apart.
function distance(a, b) {
  let row = [...Array(b.length + 1).keys()];
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) next.push(Math.min(row[j] + (a[i] !== b[j]), row[j + 1] + 1, next[j] + 1));
    row = next;
  }
  return row[b.length];
}

function confirm(label) {
  const typed = plain(label), asked = card;
  const near = card.classes.map(({ name }) => ({ name, apart: distance(typed, plain(name)) }))
    .filter(({ name, apart }) => plain(name).includes(typed) || apart <= Math.max(2, typed.length / 4) && apart < typed.length)
    .sort((a, b) => a.apart - b.apart).slice(0, NEAR);
  const option = (text, name, kind = "") => Object.assign(make("button", kind, text), { onclick: () => name && asked === card && answer(name) });
  $("confirm-title").textContent = near.length ? "Did you mean a class that exists?" : `There is no class “${label}” yet.`;
  const known = near.map(({ name }, i) => option(name, name, i ? "" : "primary"));
  $("confirm-options").replaceChildren(...known, option(`Add “${label}” as a new class`, label), option("Cancel"));
  $("confirm").showModal();
}

$("typed").oninput = draw;
$("other").onsubmit = (event) => {
  event.preventDefault();
  const label = $("typed").value.trim(), known = card.classes.find(({ name }) => plain(name) === plain(label));
  $("typed").value = "";
  $("typed").blur();
  draw();
  if (known) answer(known.name);
  else if (label) confirm(label);
};
