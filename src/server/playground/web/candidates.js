// The selected token's candidates, as bars. Another one, clicked, takes its place.
import { wasDrafted } from "./answer.js";
import { branch } from "./branching.js";
import { byId, element, percent, visible } from "./dom.js";
import { onRedraw } from "./redraw.js";
import { levelOf, nodeOf } from "./tokens.js";

let selected = null; // The token's node.

function candidateRow(rival, token, bestLogprob, onPick) {
  const bar = element("span", { class: "bar", "data-level": levelOf(rival.logprob) });
  bar.style.width = `${100 * Math.exp(rival.logprob - bestLogprob)}%`;
  const isChosen = rival.id === token.id;
  const [state, mark] = isChosen
    ? ["chosen", token.picked ? "picked" : "drawn"]
    : rival.kept
      ? ["kept", ""]
      : ["cut", "cut"];
  const row = element(
    "button",
    {
      class: `candidate ${state}`,
      title: `${visible(rival.token)}: id ${rival.id}, logprob ${rival.logprob}`,
    },
    bar,
    element("code", {}, visible(rival.token)),
    element("span", { class: "mark" }, mark),
    element("span", { class: "share" }, percent(rival.logprob)),
  );
  // An echoed prompt's tokens have no id, and were never drawn.
  if (isChosen || token.id === undefined) row.setAttribute("aria-disabled", true);
  else row.addEventListener("click", () => onPick(rival));
  return row;
}

function draftNote(token) {
  if (wasDrafted(token)) return "This token was drafted, and the model's own draw agreed.";
  if (typeof token.draft !== "number") return "";
  const guess = token.rivals.find(({ id }) => id === token.draft);
  const name = guess ? `“${visible(guess.token)}”` : `token ${token.draft}`;
  return `The draft had ${name} here, and was rejected.`;
}

function mark(node) {
  selected?.removeAttribute("aria-current");
  selected = node;
  selected?.setAttribute("aria-current", true);
  byId("inspector").classList.toggle("in-use", node !== null);
  if (node) return;
  byId("candidates").replaceChildren();
  byId("place").textContent = "";
}

// With `enters`, the focus goes on to the list.
export function selectToken(turn, answer, position, enters = false) {
  const token = answer.tokens[position];
  const rivals = token.rivals.some(({ id }) => id === token.id)
    ? token.rivals
    : [...token.rivals, token];
  const onPick = (rival) =>
    branch(
      turn,
      answer,
      position,
      rival,
      (fresh) => position < fresh.tokens.length && selectToken(turn, fresh, position),
    );
  const notes = [
    draftNote(token),
    rivals.some(({ id, kept }) => id !== token.id && !kept) &&
      "A cut token was left out of the draw by a filter, a ban or a guide.",
  ];
  byId("place").textContent = `for token ${position + 1}${answer.side ? ` of ${answer.side}` : ""}`;
  byId("candidates").replaceChildren(
    element(
      "p",
      { class: "muted" },
      token.id === undefined ? "This token is the prompt's." : "Click another to go on from there.",
    ),
    element(
      "div",
      { class: "list" },
      ...rivals.map((rival) => candidateRow(rival, token, rivals[0].logprob, onPick)),
    ),
    ...notes.filter(Boolean).map((note) => element("p", { class: "muted" }, note)),
  );
  mark(nodeOf(token) ?? null);
  selected?.focus();
  selected?.scrollIntoView({ block: "nearest" }); // On a phone, the list has just taken its room.
  if (enters) byId("candidates").querySelector(".chosen, .candidate:only-child")?.focus();
}

function close() {
  selected?.focus();
  mark(null);
}

export function setUpCandidates() {
  byId("close-candidates").addEventListener("click", close);
  byId("inspector").addEventListener("keydown", (event) => {
    const { target, key } = event;
    const next = { ArrowUp: target.previousSibling, ArrowDown: target.nextSibling }[key];
    if (target.matches(".candidate") && next) {
      event.preventDefault();
      next.focus();
    }
    if (key !== "Escape") return;
    event.stopPropagation();
    close();
  });
  onRedraw(() => selected?.isConnected === false && mark(null));
}
