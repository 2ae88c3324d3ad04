// The prompt: a conversation, or a text to continue.
import { byId, element } from "./dom.js";
import { withPictures } from "./pictures.js";

const ROLE_LABELS = { system: "System", user: "User", assistant: "Assistant" };
let turnCount = 0;

export const isChat = () => byId("modes").querySelector(":checked").value === "chat";

function showMode() {
  byId("turns").hidden = !isChat();
  byId("prompt").hidden = isChat();
}

function addTurn(role, content, placeholder) {
  const id = `turn-${turnCount++}`;
  const input = element("textarea", { id, rows: 1, placeholder, "data-role": role }, content);
  const label = element("label", { for: id }, ROLE_LABELS[role]);
  const turn = element("div", { class: "turn" }, label, input);
  byId("turns").append(turn);
  return { turn, input };
}

// Adds the model's answer to the conversation, and a box for the next question.
export function addExchange(answer, onRemove) {
  const assistant = addTurn("assistant", answer);
  const user = addTurn("user", "");
  const remove = element("button", { "aria-label": "Remove this exchange" }, "×");
  remove.addEventListener("click", () => {
    assistant.turn.remove();
    user.turn.remove();
    byId("turns").lastChild.querySelector("textarea").focus();
    onRemove();
  });
  assistant.turn.append(remove);
  user.input.focus();
}

export function readPrompt() {
  if (!isChat()) return { prompt: byId("prompt").value };
  const messages = [...byId("turns").querySelectorAll("textarea")]
    .map((input) => ({ role: input.dataset.role, content: withPictures(input.parentNode, input.value) }))
    .filter(({ role, content }) => role !== "system" || content);
  return { messages };
}

export function useCompletionMode() {
  byId("modes").querySelector("[value=completion]").checked = true;
  showMode();
}

export function setUpComposer() {
  addTurn("system", "", "The model's default");
  addTurn("user", "Why is the sky blue?");
  byId("modes").addEventListener("input", showMode);
  showMode();
}
