// One answer: its tokens, how it was made and how it ended, and what can be done with it.
import { idsOf, newAnswer, wasDrafted, wholeCalls } from "./answer.js";
import { goOn } from "./branching.js";
import { button, iconButton } from "./buttons.js";
import { CallsView } from "./calls.js";
import { selectToken } from "./candidates.js";
import { model } from "./connection.js";
import { addVersion, isFollowed, shownVersion } from "./conversation.js";
import { counted, element, setText } from "./dom.js";
import { Editor } from "./editor.js";
import { copyWithNotice } from "./notices.js";
import { isBusy, isStreaming } from "./running.js";
import { setValue } from "./settings.js";
import { TokenText } from "./tokens.js";

const ENDINGS = { stop: "", tool_calls: "", edited: "", length: "reached the length limit" };

function ending(answer) {
  if (answer.finishReason) return ENDINGS[answer.finishReason] ?? answer.finishReason;
  return isStreaming(answer) || answer.error ? "" : answer.wasStopped ? "stopped" : "cut off";
}

function facts(answer) {
  if (answer.finishReason === "edited") return "edited";
  const drafted = answer.tokens.filter(wasDrafted).length;
  return [
    model && answer.model !== model && answer.model,
    answer.strategy,
    answer.tokens.length > 0 && counted(idsOf(answer.tokens).length, "token"),
    drafted > 0 && `${drafted} drafted`,
    answer.beamScore !== undefined && `beam score ${answer.beamScore.toFixed(3)}`,
  ]
    .filter(Boolean)
    .join(" · ");
}

export class AnswerView {
  #turn;
  #answer;
  #text;
  #editor;
  #calls = null;
  #seed;
  #goOn;
  #edit;
  #copy;
  #facts = element("span", { class: "facts" });
  #ending = element("span");
  #endingRow = element("div", { class: "ending row muted" });
  #warnings = element("p", { class: "warnings muted" });
  #error = element("p", { class: "error", role: "alert" });
  foot = element("div", { class: "foot muted" });
  node = element("div", { class: "answer" });

  constructor(turn, question, answer) {
    this.#turn = turn;
    this.#answer = answer;
    const isChat = answer.values.mode === "chat";
    const prompt = isChat ? "" : question.text;
    this.#text = new TokenText(answer, prompt, (position, enters) =>
      selectToken(turn, answer, position, enters),
    );
    this.#editor = new Editor(turn, answer, "Save", (text) => {
      const edited = {
        ...newAnswer({ ...answer, side: undefined, index: 0 }),
        text,
        finishReason: "edited",
      };
      addVersion(turn, { question: shownVersion(turn).question, answers: [edited], chosen: 0 });
    });
    const useSeed = () => setValue("seed", String(answer.seed));
    this.#seed = button(`seed ${answer.seed}`, useSeed, {
      class: "seed",
      title: "Use this seed from now on",
    });
    this.#goOn = button("Continue", () => goOn(turn, answer), { icon: "onward", class: "go-on" });
    this.#copy = iconButton(
      "Copy the answer",
      () => copyWithNotice(answer.text, "The answer was copied."),
      "copy",
    );
    this.#edit = iconButton("Edit the answer", () => this.#editor.open(), "edit");
    this.foot.append(
      this.#copy,
      ...(isChat ? [this.#edit] : []),
      element("span", { class: "about" }, this.#facts, this.#seed),
    );
    this.#endingRow.append(this.#goOn, this.#ending);
    this.node.append(
      this.#text.node,
      this.#editor.node,
      this.#warnings,
      this.#error,
      this.#endingRow,
      this.foot,
    );
  }

  update() {
    const answer = this.#answer;
    const isRunning = isStreaming(answer) && !answer.finishReason;
    this.node.setAttribute("aria-busy", isRunning);
    this.#text.update();
    this.#editor.update();
    this.#text.node.hidden = this.foot.hidden = this.#editor.isOpen;
    if (!this.#calls && wholeCalls(answer).length > 0) {
      this.#calls = new CallsView(this.#turn, answer);
      this.foot.before(this.#calls.node);
    }
    this.#calls?.update();
    setText(this.#ending, ending(answer));
    setText(this.#facts, facts(answer));
    setText(this.#warnings, answer.warnings?.join("\n") ?? "");
    setText(this.#error, answer.error ?? "");
    this.#seed.hidden = [undefined, "greedy", "beam_search"].includes(answer.strategy);
    this.#copy.hidden = this.#edit.hidden = isRunning || !answer.text;
    const isShort = !answer.finishReason || answer.finishReason === "length";
    this.#goOn.hidden = !isShort || isFollowed(answer) || isBusy();
    this.#endingRow.hidden = !isShort || isRunning || this.#editor.isOpen;
  }
}
