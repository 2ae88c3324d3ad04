// Two sides' answers: how their settings differ, and the first token at which they part.
import { button } from "./buttons.js";
import { selectToken } from "./candidates.js";
import { element, setText, shortened, visible } from "./dom.js";
import { applies, ROWS } from "./groups.js";
import { nodeOf } from "./tokens.js";

// Such as "temperature 1.2, top_p unset".
export function difference(answer, other) {
  const valueIn = (values, row) => (applies(row, values) && values[row.name]) || "unset";
  const rows = ROWS.filter((row) => valueIn(answer.values, row) !== valueIn(other.values, row));
  const parts = rows.map((row) => `${row.name} ${shortened(valueIn(answer.values, row), 24)}`);
  return parts.join(", ") || "the same settings";
}

// The position, or -1 while there is none. One that merely has fewer tokens has not parted.
const parting = (a, b) =>
  a.tokens.findIndex(({ id }, at) => at < b.tokens.length && id !== b.tokens[at].id);

export class PartingView {
  #select = null;
  #same = element("span");
  #jump = button("", () => this.#select(), { class: "parting-note" });
  node = element("p", { class: "verdict muted" }, this.#same, this.#jump);

  // Choices are paired by their index, and the note is of the first pair.
  update(turn, pairs) {
    const positions = pairs.map(([a, b]) => parting(a, b));
    const marked = pairs.flatMap((pair, index) =>
      positions[index] < 0 ? [] : pair.map(({ tokens }) => nodeOf(tokens[positions[index]])),
    );
    // Versions share answers, so another version's marks may still be on these.
    for (const node of this.node.parentNode.querySelectorAll(".parting")) {
      if (!marked.includes(node)) node.classList.remove("parting");
    }
    for (const node of marked) node.classList.add("parting");
    const [[a, b]] = pairs;
    const [at] = positions;
    const shared = Math.min(a.tokens.length, b.tokens.length);
    this.#jump.hidden = at < 0;
    setText(
      this.#same,
      at < 0 && shared > 0 ? `A and B agree on all of the first ${shared} tokens` : "",
    );
    if (at < 0) return;
    const [ofA, ofB] = [a, b].map(({ tokens }) =>
      visible(tokens[at].token.trim() || tokens[at].token),
    );
    setText(this.#jump, `They part at token ${at + 1}: “${ofA}” or “${ofB}”`);
    this.#select = () => selectToken(turn, b, at);
  }
}
