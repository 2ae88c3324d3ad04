// The box that the user writes in. Each mode has its own draft.
import { ask, askAgain } from "./asking.js";
import { nextTurn, thread } from "./conversation.js";
import { byId, onEnter } from "./dom.js";
import { recall, remember } from "./memory.js";
import { draftPictures, setDraftPictures } from "./pictures.js";
import { onRedraw, redraw } from "./redraw.js";
import { isBusy, stop } from "./running.js";
import { mode } from "./settings.js";

const LABELS = { chat: "Message", completion: "Text to continue" };

const drafts = { chat: "", completion: "", ...recall("draft") };

function setDraft(ofMode, text) {
  drafts[ofMode] = text;
  remember("draft", drafts);
  redraw();
}

// Null if there is nothing to send.
export function draftQuestion(text = drafts[mode()]) {
  if (mode() === "completion") return { text }; // Even an empty text can be continued.
  const pictures = draftPictures();
  return text.trim() || pictures.length > 0 ? { text, pictures } : null;
}

// Sends the draft, or else an example, which leaves a draft as it is.
export function send(example) {
  const question = draftQuestion(example);
  if (!question || isBusy()) return;
  if (example) byId("draft").focus();
  if (mode() === "completion") {
    // The text stays, to be changed and tried again.
    if (!drafts.completion) setDraft("completion", question.text);
    return ask(nextTurn("completion"), question);
  }
  if (!example) setDraft("chat", "");
  setDraftPictures([]);
  ask(nextTurn("chat"), question, () => {
    setDraftPictures([...question.pictures, ...draftPictures()]);
    setDraft("chat", [question.text, drafts.chat].filter(Boolean).join("\n"));
  });
}

// So that a setting can be changed and tried without leaving its control.
function sendOrTryAgain() {
  const last = thread(mode()).at(-1);
  if (draftQuestion()) send();
  else if (last) askAgain(last);
}

function draw() {
  const box = byId("draft");
  if (box.value !== drafts[mode()]) box.value = drafts[mode()];
  box.placeholder = box.ariaLabel = LABELS[mode()];
  byId("add-picture").hidden = byId("pictures").hidden = mode() !== "chat";
  if (document.activeElement === byId(isBusy() ? "send" : "stop")) box.focus();
  byId("send").hidden = isBusy();
  byId("stop").hidden = !isBusy();
}

export function setUpComposer() {
  const hasCommandKey = (event) => event.ctrlKey || event.metaKey;
  byId("draft").addEventListener("input", ({ target }) => setDraft(mode(), target.value));
  onEnter(byId("draft"), (event) => (hasCommandKey(event) ? sendOrTryAgain() : send()));
  byId("composer").addEventListener("submit", (event) => {
    event.preventDefault();
    send();
  });
  byId("stop").addEventListener("click", stop);
  document.addEventListener("keydown", (event) => {
    if (byId("request").open) return;
    if (event.key === "Escape") stop();
    if (event.key !== "Enter" || !hasCommandKey(event)) return;
    event.preventDefault();
    sendOrTryAgain();
  });
  onRedraw(draw);
}
