// An annotator's answers. Each is kept in the browser from its key press, and sent until it is saved.
import { $, call, clock, make } from "../shared/page.js";

const UNDO_MS = 3000;
const RETRY_MS = 1500;
const KEPT = 20; // of those that are saved
const PREFIX = `answer ${location.pathname} `;
const STATES = { pending: "About to be sent", sending: "Waiting to be saved", saved: "Saved", refused: "Refused" };

const nameOf = (answer) => PREFIX + JSON.stringify(answer.key);
const stored = Object.keys(localStorage).filter((name) => name.startsWith(PREFIX));
let answers = stored.map((name) => JSON.parse(localStorage[name])).sort((a, b) => a.at - b.at);
let isSending = false, timer = 0, onSaved = () => {};
const rows = new WeakMap();

export const unsaved = () => answers.filter(({ state }) => state === "pending" || state === "sending");
export const pending = () => answers.findLast(({ state }) => state === "pending");

export function start(saved) {
  onSaved = saved;
  release();
  draw();
}

export function give({ key, id, classes }, label) {
  release();
  const names = [...new Set([...classes.map(({ name }) => name), label])];
  const answer = { key, id, label, names, annotator: localStorage.annotator ?? "", at: Date.now() };
  answers = [...answers.filter((other) => nameOf(other) !== nameOf(answer)), answer];
  update(answer, { state: "pending" });
  timer = setTimeout(release, UNDO_MS);
}

export function takeBack() {
  clearTimeout(timer);
  drop(pending());
}

// Ends the time to undo.
export function release() {
  clearTimeout(timer);
  for (const answer of answers) if (answer.state === "pending") update(answer, { state: "sending" });
  sendAll();
}

export const forgetSaved = () => answers.filter(({ state }) => state === "saved").forEach(drop);

function update(answer, changes) {
  localStorage[nameOf(answer)] = JSON.stringify(Object.assign(answer, changes));
  draw();
}

function drop(answer) {
  answers = answers.filter((other) => other !== answer);
  localStorage.removeItem(nameOf(answer));
  draw();
}

// One at a time and in order, so that a change never overtakes the answer that it changes.
async function sendAll() {
  if (isSending) return;
  isSending = true;
  for (let answer; (answer = answers.find(({ state }) => state === "sending")); ) {
    const { key, label, annotator, corrects = false } = answer;
    try {
      const { label: saved } = await call("api/answer", { key, label, annotator, corrects });
      if (answer.label === label) update(answer, { state: "saved", label: saved, saved });
      if (!corrects) onSaved();
    } catch ({ status, message }) {
      if (status === 400 || status === 409) update(answer, { state: "refused", cause: message });
      else await new Promise((resume) => setTimeout(resume, RETRY_MS));
    }
  }
  isSending = false;
  answers.filter(({ state }) => state === "saved").slice(0, -KEPT).forEach(drop);
}

function dismiss(answer) {
  if (answer.saved) update(answer, { state: "saved", label: answer.saved });
  else drop(answer);
}

// A row is made once, so that an open menu stays open.
function row(answer) {
  if (!rows.has(answer)) {
    const menu = make("select", "", ...answer.names.toSorted().map((name) => new Option(name, name)));
    menu.ariaLabel = `The class of ${answer.id}`;
    menu.onchange = () => {
      update(answer, { label: menu.value, corrects: answer.state !== "pending", state: "sending" });
      menu.blur();
      sendAll();
    };
    rows.set(answer, make("li", "", make("span", "muted", clock(answer.at)), make("span", "", answer.id), menu, make("span", "muted state")));
  }
  const [, , menu, state] = rows.get(answer).children;
  if (![...menu.options].some(({ value }) => value === answer.label)) menu.add(new Option(answer.label, answer.label));
  menu.value = answer.label;
  state.textContent = STATES[answer.state];
  return rows.get(answer);
}

function refusal(answer) {
  const button = Object.assign(make("button", "small", "Dismiss"), { onclick: () => dismiss(answer) });
  return make("p", "notice", make("span", "", `“${answer.label}” for ${answer.id} was refused. ${answer.cause}`), button);
}

function draw() {
  const wanted = answers.map(row).reverse();
  if (wanted.length !== $("recent").children.length || wanted.some((node, i) => node !== $("recent").children[i])) {
    $("recent").replaceChildren(...wanted);
  }
  $("recent").parentNode.hidden = !answers.length;
  $("refusals").replaceChildren(...answers.filter(({ state }) => state === "refused").map(refusal));
  $("undo").disabled = !answers.length;
  const last = answers.at(-1), waiting = unsaved().length;
  $("status").textContent = !last ? "One key gives a class."
    : `${STATES[last.state]}: “${last.label}” for ${last.id}.${waiting > 1 ? ` ${waiting} answers wait in this browser.` : ""}`;
}
