// The turns in view, or a welcome while there are none.
import { button } from "./buttons.js";
import { send } from "./composer.js";
import { removeTurn, thread } from "./conversation.js";
import { byId, setChildren } from "./dom.js";
import { offerUndo } from "./notices.js";
import { onRedraw } from "./redraw.js";
import { stop } from "./running.js";
import { mode } from "./settings.js";
import { turnView } from "./turn_view.js";

const NEAR_END = 48; // In pixels.

const EXAMPLES = {
  chat: ["Why is the sky blue?", "Write a haiku about autumn.", "Suggest three names for a cat."],
  completion: ["The best way to learn a language is", "Once upon a time,", "def fibonacci(n):"],
};

let length = 0;

function draw(examples) {
  const scroller = byId("scroller");
  const views = thread(mode()).map(turnView);
  // The view follows a growing answer, unless the user has scrolled away from it.
  const follows =
    views.length > length ||
    scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END;
  const focused = byId("thread").contains(document.activeElement) && document.activeElement;
  length = views.length;
  setChildren(
    byId("thread"),
    views.map(({ node }) => node),
  );
  for (const view of views) view.update();
  setChildren(byId("examples"), examples[mode()]);
  byId("welcome").hidden = length > 0;
  byId("clear").disabled = length === 0;
  if (follows) scroller.scrollTop = scroller.scrollHeight;
  // What had the focus may have been moved, or taken away.
  if (focused) (focused.checkVisibility() ? focused : byId("draft")).focus({ preventScroll: true });
}

function clear() {
  stop();
  offerUndo("The conversation was cleared.", removeTurn(thread(mode())[0]));
  byId("draft").focus();
}

export function setUpThread() {
  const buttons = (texts) => texts.map((text) => button(text, () => send(text), { class: "" }));
  const examples = { chat: buttons(EXAMPLES.chat), completion: buttons(EXAMPLES.completion) };
  byId("clear").addEventListener("click", clear);
  onRedraw(() => draw(examples));
}
