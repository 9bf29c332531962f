// One annotator's turn at the desk: hold a query, answer it, undo, skip.
import { $, call, count, make, percent, showName } from "../shared/page.js";
import { draw } from "./card.js";

const UNDO_MS = 3000;
const RENEW_MS = 2000;
const LOOK_MS = 700; // a query that replaces a lost one takes no answer until it has been seen
const AWAY_MS = 5 * 60_000;

const tab = crypto.getRandomValues(new Uint32Array(4)).join("-");
let current = null; // the query on the screen
let pending = null; // an answer that can still be undone
const sending = new Set(); // queries whose answers Kafka has yet to confirm
let turns = Promise.resolve(), turnsWaiting = 0;
let answered = 0, turnedAt = 0, readyAt = 0, activeAt = Date.now();

const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const isAway = () => Date.now() - activeAt > AWAY_MS;

function say(text, isBad = false) {
  $("status").replaceChildren(make("span", isBad ? "bad" : "", text));
}

function show(card) {
  current = card;
  $("skip").disabled = !card;
  $("card").inert = !card;
  if (!card) return;
  draw(card, answer);
  $("card").hidden = false;
  $("empty").hidden = true;
}

// Requests go one at a time, since each replaces all that the desk knows of this tab.
function turn(more = {}) {
  turnsWaiting++;
  turns = turns.then(() => takeTurn(more)).finally(() => turnsWaiting--);
}

async function takeTurn(more) {
  const shown = current;
  const holding = [current, pending?.card, ...sending].filter(Boolean).map((card) => card.key);
  turnedAt = Date.now();
  let reply;
  try {
    reply = await call("api/turn", { tab, holding, deal: !shown && !isAway(), ...more });
  } catch (error) {
    Object.assign($("trouble"), { hidden: false, textContent: `${error.message} Trying again…` });
    return;
  }
  $("trouble").hidden = true;
  showName(reply.name);
  $("open").textContent = count(reply.open);
  $("accuracy").textContent = percent(reply.accuracy);
  $("accuracy").parentNode.hidden = reply.accuracy == null;
  if (shown && shown === current && !reply.holding.some((key) => same(key, shown.key))) {
    say(`${shown.id} was closed, or went to someone else.`);
    readyAt = Date.now() + LOOK_MS;
    $("typed").value = "";
    show(null);
    turn();
  } else if (!current && reply.card) show(reply.card);
  else if (!current && !shown) showEmpty(reply);
}

function showEmpty({ skipped }) {
  $("card").hidden = true;
  $("empty").hidden = false;
  $("empty-title").textContent = isAway() ? "Paused while you were away" : "Nothing to answer right now";
  $("empty-text").textContent = isAway() ? "Press a key or tap to go on." : "The next query will appear here by itself.";
  $("unskip").hidden = !skipped;
}

function answer(label) {
  if (!current || Date.now() < readyAt) return;
  send();
  pending = { card: current, label, timer: setTimeout(send, UNDO_MS) };
  $("undo").disabled = false;
  say(`“${label}” for ${current.id}: about to be sent.`);
  show(null);
  turn();
}

function takePending() {
  const taken = pending;
  clearTimeout(pending?.timer);
  pending = null;
  $("undo").disabled = true;
  return taken;
}

async function send() {
  if (!pending) return;
  const { card, label } = takePending();
  sending.add(card);
  for (;;) {
    try {
      await call("api/answer", { key: card.key, label, annotator: $("annotator").value });
      $("done").textContent = count(++answered);
      if (!pending) say(`Saved “${label}” for ${card.id}.`);
      break;
    } catch (error) {
      const isFinal = error.status === 400 || error.status === 409;
      say(`“${label}” for ${card.id} is not saved${isFinal ? "" : " yet"}. ${error.message}`, true);
      if (isFinal) break;
      await new Promise((resume) => setTimeout(resume, RENEW_MS));
    }
  }
  sending.delete(card);
}

function undo() {
  if (!pending) return;
  const { card } = takePending();
  say(`Undone: nothing was sent for ${card.id}.`);
  show(card);
  turn();
}

function skip() {
  if (!current) return;
  const { key } = current;
  show(null);
  turn({ skip: key });
}

$("undo").onclick = undo;
$("skip").onclick = skip;
$("unskip").onclick = () => turn({ unskip: true });
$("other").onsubmit = (event) => {
  event.preventDefault();
  const label = $("typed").value.trim();
  $("typed").value = "";
  $("typed").blur();
  if (label) answer(label);
};
$("annotator").value = localStorage.annotator ?? "";
$("annotator").oninput = () => (localStorage.annotator = $("annotator").value);

addEventListener("pointerdown", () => (activeAt = Date.now()));
addEventListener("keydown", (event) => {
  activeAt = Date.now();
  if (event.target.matches("input")) {
    if (event.key === "Escape" || (event.key === "Enter" && !event.target.form)) event.target.blur();
    return;
  }
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const chosen = current?.classes.find(({ key }) => key === event.key.toLowerCase());
  const commands = { ArrowLeft: undo, Backspace: undo, ArrowRight: skip, "/": () => $("typed").focus() };
  const act = chosen ? () => answer(chosen.name) : commands[event.key];
  if (!act) return;
  event.preventDefault();
  act();
});
addEventListener("beforeunload", (event) => sending.size && event.preventDefault());
addEventListener("pagehide", () => {
  send();
  call("api/turn", { tab, holding: [...sending].map((card) => card.key) });
});

setInterval(() => {
  if (current && isAway()) show(null);
  if (!turnsWaiting && Date.now() - turnedAt >= (current || isAway() ? RENEW_MS : 0)) turn();
}, 400);
turn();
