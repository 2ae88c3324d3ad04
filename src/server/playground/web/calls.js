// An answer's tool calls, with a box for each result. The page runs no tool: the user stands in.
import { ask } from "./asking.js";
import { button } from "./buttons.js";
import { isFollowed, nextTurn, saveSoon, shownVersion } from "./conversation.js";
import { element, onEnter } from "./dom.js";
import { isBusy } from "./running.js";

export class CallsView {
  #answer;
  #boxes;
  #send;
  node = element("div", { class: "calls" });

  constructor(turn, answer) {
    this.#answer = answer;
    const send = () => {
      if (isBusy()) return;
      const version = shownVersion(turn);
      version.chosen = version.answers.indexOf(answer);
      saveSoon(turn);
      ask(nextTurn("chat"), {
        results: answer.calls.map(({ id, name, result }) => ({ id, name, text: result })),
      });
    };
    this.#boxes = answer.calls.map((call, index) => {
      const label = `Result of ${call.name}`;
      const box = element(
        "textarea",
        { rows: 1, "aria-label": label, placeholder: "Type what the tool returns" },
        call.result,
      );
      box.addEventListener("input", () => {
        call.result = box.value;
        saveSoon(turn);
      });
      onEnter(box, () =>
        index + 1 < this.#boxes.length ? this.#boxes[index + 1].focus() : send(),
      );
      const head = element(
        "div",
        {},
        element("span", { class: "tag" }, "Tool call"),
        element("strong", {}, call.name),
      );
      this.node.append(
        element("div", { class: "call" }, head, element("code", {}, call.arguments), box),
      );
      return box;
    });
    this.#send = button(answer.calls.length > 1 ? "Send the results" : "Send the result", send, {
      class: "primary",
    });
    this.node.append(this.#send);
  }

  update() {
    for (const node of [...this.#boxes, this.#send]) node.hidden = isFollowed(this.#answer);
    this.#send.disabled = isBusy();
  }
}
