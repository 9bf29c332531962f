// One annotator's turn at the desk: hold a query, answer it, undo, skip.
import { $, call, count, offerSignOut, percent, showName } from "../shared/page.js";
import * as answers from "./answers.js";
import { draw, mark } from "./card.js";
import { offer } from "./classes.js";

const RENEW_MS = 1500;
const LOOK_MS = 400; // a query takes no answer until it can have been seen
const AWAY_MS = 5 * 60_000;
const MOST_HELD = 20;

const tab = crypto.getRandomValues(new Uint32Array(4)).join("-");
let current = null, previous = null; // the query on the screen, and the last that was answered
let turns = Promise.resolve(), turnsWaiting = 0;
let answered = 0, turnedAt = 0, activeAt = Date.now(), looking = 0;

const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const isAway = () => Date.now() - activeAt > AWAY_MS;
const isReady = () => !$("skip").disabled;
const held = (cards) => cards.filter(Boolean).map(({ key }) => key).slice(0, MOST_HELD);

function show(card) {
  current = card;
  clearTimeout(looking);
  $("skip").disabled = true;
  $("card").inert = !card;
  $("confirm").close();
  if (!card) return;
  draw(card);
  offer(card, answer);
  $("card").hidden = false;
  $("empty").hidden = true;
  scrollTo(0, 0);
  looking = setTimeout(() => ($("skip").disabled = false), LOOK_MS);
  if (card.guess == null || card.picture) return;
  call("api/explain", { key: card.key }).then((names) => card === current && mark(card, names), () => {});
}

function warn(text) {
  Object.assign($("trouble"), { hidden: !text, textContent: text ?? "" });
}

// Requests go one at a time, since each replaces all that the desk knows of this tab.
function turn(more = {}) {
  turnsWaiting++;
  turns = turns.then(() => takeTurn(more)).finally(() => turnsWaiting--);
}

async function takeTurn(more) {
  const shown = current, holding = held([current, ...answers.unsaved()]);
  turnedAt = Date.now();
  let reply;
  try {
    reply = await call("api/turn", { tab, holding, showing: shown?.key, deal: !shown && !isAway(), ...more });
  } catch ({ status, message }) {
    warn(`${status ? message : "The desk is down."} Your answers are kept in this browser until they are saved.`);
    return;
  }
  warn(reply.down);
  showName(reply.name);
  offerSignOut(reply.guarded, answers.forgetSaved);
  $("open").textContent = count(reply.open);
  $("accuracy").textContent = percent(reply.accuracy);
  $("accuracy").parentNode.hidden = reply.accuracy == null;
  if (shown && shown === current) keep(shown, reply);
  else if (!current && reply.card) show(reply.card);
  else if (!current && !shown) showEmpty(reply);
}

function keep(card, { holding, classes }) {
  if (!holding.some((key) => same(key, card.key))) {
    $("status").textContent = `${card.id} was closed, or went to someone else.`;
    show(null);
    turn();
  } else if (!same(classes, card.classes)) offer(Object.assign(card, { classes }), answer);
}

function showEmpty({ skipped }) {
  $("card").hidden = true;
  $("empty").hidden = false;
  $("empty-title").textContent = isAway() ? "Paused while you were away" : "Nothing to answer right now";
  $("empty-text").textContent = isAway() ? "Press a key or tap to go on." : "The next query will appear here by itself.";
  $("unskip").hidden = !skipped;
}

function answer(label) {
  if (!isReady()) return;
  answers.give((previous = current), label);
  show(null);
  turn();
}

// Once an answer has gone, it is changed in the list.
function undo() {
  if (!answers.pending()) return $("recent").querySelector("select")?.focus();
  answers.takeBack();
  $("status").textContent = `Undone: nothing was sent for ${previous.id}.`;
  show(previous);
  turn();
}

function skip() {
  if (!isReady()) return;
  const { key } = current;
  show(null);
  turn({ skip: key });
}

function showAnnotator() {
  $("who").textContent = localStorage.annotator || "Your name";
  $("annotator").value = localStorage.annotator ?? "";
}

$("undo").onclick = undo;
$("skip").onclick = skip;
$("unskip").onclick = () => turn({ unskip: true });
$("who").onclick = () => $("naming").showModal();
$("naming").onclose = () => {
  localStorage.annotator = $("annotator").value.trim();
  showAnnotator();
};

addEventListener("pointerdown", () => (activeAt = Date.now()));
addEventListener("keydown", (event) => {
  activeAt = Date.now();
  if (document.querySelector("dialog[open]")) return;
  if (event.target.matches("#typed, select")) return event.key === "Escape" && event.target.blur();
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const chosen = current?.classes.find(({ key }) => key === event.key.toLowerCase());
  const commands = { ArrowLeft: undo, Backspace: undo, ArrowRight: skip, "/": () => $("typed").focus() };
  const act = chosen ? () => answer(chosen.name) : commands[event.key];
  if (!act) return;
  event.preventDefault();
  act();
});
addEventListener("pagehide", () => {
  answers.release();
  call("api/turn", { tab, holding: held(answers.unsaved()) }).catch(() => {});
});

setInterval(() => {
  if (current && isAway()) show(null);
  if (!turnsWaiting && Date.now() - turnedAt >= (current || isAway() ? RENEW_MS : 0)) turn();
}, 400);
showAnnotator();
answers.start(() => ($("done").textContent = count(++answered)));
turn();
