// Rewrites a question or an answer in place. The text so far is its `edit`, and is stored with it.
import { button } from "./buttons.js";
import { save } from "./conversation.js";
import { element, onEnter } from "./dom.js";

export class Editor {
  #turn;
  #subject;
  #box = element("textarea", { rows: 1, dir: "auto", "aria-label": "Edited text" });
  node = element("div", { class: "editor" }, this.#box);

  constructor(turn, subject, verb, onDone) {
    this.#turn = turn;
    this.#subject = subject;
    const cancel = () => this.#set(undefined);
    const finish = () => {
      const text = subject.edit;
      cancel();
      onDone(text);
    };
    this.node.append(
      element(
        "div",
        { class: "row" },
        button("Cancel", cancel),
        button(verb, finish, { class: "primary" }),
      ),
    );
    this.#box.addEventListener("input", () => this.#set(this.#box.value));
    this.#box.addEventListener("keydown", (event) => {
      if (event.key !== "Escape") return;
      event.stopPropagation(); // It would stop a running answer too.
      cancel();
    });
    onEnter(this.#box, finish);
  }

  get isOpen() {
    return this.#subject.edit !== undefined;
  }

  open(text = this.#subject.text) {
    this.#set(text);
    this.#box.focus();
  }

  update() {
    this.node.hidden = !this.isOpen;
    if (this.isOpen && this.#box.value !== this.#subject.edit) this.#box.value = this.#subject.edit;
  }

  #set(text) {
    this.#subject.edit = text;
    save(this.#turn);
  }
}
