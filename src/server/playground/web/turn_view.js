// One turn: the question and the answers of the version shown, and the way to its other versions.
import { idsOf } from "./answer.js";
import { AnswerView } from "./answer_view.js";
import { ask, askAgain } from "./asking.js";
import { BeamTree } from "./beams.js";
import { button, iconButton } from "./buttons.js";
import { difference, PartingView } from "./comparison.js";
import { removeTurn, save, shownVersion } from "./conversation.js";
import { element, setChildren, setText } from "./dom.js";
import { Editor } from "./editor.js";
import { offerUndo } from "./notices.js";
import { stop } from "./running.js";

const views = new WeakMap();

function viewOf(data, make) {
  if (!views.has(data)) views.set(data, make());
  return views.get(data);
}

function questionView(turn, question) {
  const { text, pictures = [], results } = question;
  const node = element("div", { class: "question" });
  if (results) {
    for (const result of results) {
      const head = element(
        "div",
        {},
        element("span", { class: "tag" }, "Tool result"),
        element("strong", {}, result.name),
      );
      node.append(element("div", { class: "call result" }, head, element("code", {}, result.text)));
    }
    return { node, update() {} };
  }
  const editor = new Editor(turn, question, "Send", (edited) =>
    ask(turn, { text: edited, pictures }, () => editor.open(edited)),
  );
  const images = pictures.map(({ name, url }) => element("img", { src: url, alt: name }));
  const bubble = element(
    "div",
    { class: "bubble", dir: "auto" },
    element("div", { class: "pictures" }, ...images),
    text,
  );
  const edit = iconButton("Edit the message", () => editor.open(), "edit");
  node.append(edit, bubble, editor.node);
  const update = () => {
    editor.update();
    edit.hidden = bubble.hidden = editor.isOpen;
  };
  return { node, update };
}

// An answer, under a heading if it is one of several.
function columnView(turn, question, answer) {
  const view = new AnswerView(turn, question, answer);
  const name = answer.side
    ? answer.side + (answer.index > 0 ? answer.index + 1 : "")
    : `${answer.index + 1}`;
  const title = element("code");
  const choose = () => {
    shownVersion(turn).chosen = shownVersion(turn).answers.indexOf(answer);
    save(turn);
  };
  const choice = button("", choose, {
    class: "choice",
    title: "The conversation goes on from the answer that is kept",
  });
  const head = element(
    "div",
    { class: "head" },
    element("span", { class: "badge" }, name),
    title,
    choice,
  );
  const node = element("div", { class: "column", "data-side": answer.side }, head, view.node);
  const update = ({ answers, chosen }) => {
    const other = answers.find(({ side }) => side !== answer.side);
    const isChosen = answers[chosen] === answer;
    head.hidden = answers.length === 1;
    setText(title, other ? difference(answer, other) : "");
    setText(choice, isChosen ? "Kept" : "Keep");
    choice.setAttribute("aria-pressed", isChosen);
    choice.hidden = answer.values.mode !== "chat";
    view.update();
  };
  return { node, update, foot: view.foot };
}

class TurnView {
  #turn;
  #parting = new PartingView();
  #answers = element("div", { class: "answers" });
  #place = element("span");
  #back = iconButton("Earlier version", () => this.#step(-1), "back");
  #forth = iconButton("Later version", () => this.#step(1), "forth");
  #pager = element("span", { class: "pager" }, this.#back, this.#place, this.#forth);
  #again = button("Try again", () => askAgain(this.#turn), {
    icon: "again",
    title: "Under the settings now in force",
  });
  #remove = iconButton("Delete from here on", () => this.#onRemove(), "trash");
  #actions = element("div", { class: "actions muted" }, this.#pager, this.#again, this.#remove);
  node = element("article", { class: "turn" });

  constructor(turn) {
    this.#turn = turn;
  }

  update() {
    const turn = this.#turn;
    const version = shownVersion(turn);
    const { question } = version;
    const answers = version.answers.toSorted(
      (a, b) => a.index - b.index || (a.side === "B") - (b.side === "B"),
    );
    const asked =
      turn.key === "completion" ? [] : [viewOf(question, () => questionView(turn, question))];
    const columns = answers.map((answer) =>
      viewOf(answer, () => columnView(turn, question, answer)),
    );
    const pairs = answers
      .filter(({ side }) => side === "A")
      .map((a) => [a, answers.find(({ side, index }) => side === "B" && index === a.index)])
      .filter(([, b]) => b);
    const searched = answers.filter(({ beamSteps }) => beamSteps.length > 0);
    const trees = searched.map(({ beamSteps, side }) =>
      viewOf(beamSteps, () => new BeamTree(beamSteps, side)),
    );

    setChildren(
      this.#answers,
      columns.map(({ node }) => node),
    );
    const parts = [
      ...asked,
      { node: this.#answers },
      ...(pairs.length > 0 ? [this.#parting] : []),
      ...trees,
    ];
    // A lone answer has room for the turn's actions in its own foot.
    if (columns.length > 1) parts.push({ node: this.#actions });
    else if (!columns[0].foot.contains(this.#actions)) columns[0].foot.prepend(this.#actions);
    setChildren(
      this.node,
      parts.map(({ node }) => node),
    );
    this.#answers.classList.toggle("several", answers.length > 1);
    for (const view of [...asked, ...columns]) view.update(version);
    if (pairs.length > 0) this.#parting.update(turn, pairs);
    trees.forEach((tree, index) => {
      const returned = answers.filter(({ side }) => side === searched[index].side);
      tree.update(
        returned.every(({ finishReason }) => finishReason) &&
          returned.map(({ tokens }) => idsOf(tokens)),
      );
    });

    this.#pager.hidden = turn.versions.length === 1;
    setText(this.#place, `${turn.shown + 1} / ${turn.versions.length}`);
    this.#back.setAttribute("aria-disabled", turn.shown === 0);
    this.#forth.setAttribute("aria-disabled", turn.shown === turn.versions.length - 1);
  }

  #step(by) {
    if (!this.#turn.versions[this.#turn.shown + by]) return;
    this.#turn.shown += by;
    save(this.#turn);
  }

  #onRemove() {
    stop();
    offerUndo("The turn was deleted, with all that followed it.", removeTurn(this.#turn));
  }
}

export const turnView = (turn) => viewOf(turn, () => new TurnView(turn));
