// A beam search as a tree, with a column for each step.
import { element, shape, visible } from "./dom.js";

const ROW = 30;
const HEIGHT = 22;
const PADDING = 6;
const GAP = 22;
export const MAX_NODES = 10000; // More would stall the page.

export class BeamTree {
  #svg = shape("svg", { width: 0, height: 0 });
  #ruler = document.createElement("canvas").getContext("2d");
  #root = { row: 0, right: 0, children: [] };
  #last = [this.#root];
  #nodes = [];
  #width = 0;
  #rows = 0;
  #steps;
  #drawnSteps = 0;
  #isFinished = false;
  #note = element("p", { class: "muted" });
  node = element("details", { class: "beams", open: "" });

  // `steps` may go on growing.
  constructor(steps, side) {
    this.#steps = steps;
    const label = "Hypotheses, step by step";
    const tree = element(
      "div",
      { class: "tree", tabindex: 0, role: "group", "aria-label": label },
      this.#svg,
    );
    this.node.append(
      element("summary", {}, side ? `Beam tree of ${side}` : "Beam tree"),
      tree,
      this.#note,
    );
  }

  // `sequences` are the token ids of those returned, best first, once the search is over.
  update(sequences) {
    if (this.#isFinished) return;
    const { fontSize, fontFamily } = getComputedStyle(this.#svg);
    this.#ruler.font = `${fontSize} ${fontFamily}`;
    while (this.#drawnSteps < this.#steps.length) this.#addStep(this.#steps[this.#drawnSteps++]);
    if (sequences) this.#finish(sequences);
  }

  #addStep(step) {
    const nodes = step.map((beam) => ({ beam, parent: this.#last[beam.parent], children: [] }));
    // A parent's best child stays in its row, and the others take the nearest free ones.
    const taken = new Set();
    const place = (node, row) => taken.add((node.row = row));
    for (const node of nodes) {
      if (node.parent.children.push(node) === 1) place(node, node.parent.row);
    }
    for (const node of nodes.filter(({ row }) => row === undefined)) {
      const free = [...step.keys()].filter((row) => !taken.has(row));
      const distance = (row) => Math.abs(row - node.parent.row);
      place(
        node,
        free.reduce((best, row) => (distance(row) < distance(best) ? row : best)),
      );
    }
    const left = this.#width + GAP;
    for (const node of nodes) this.#draw(node, left);
    this.#last = nodes;
    this.#nodes.push(...nodes);
    this.#svg.setAttribute("width", this.#width + 2);
    this.#svg.setAttribute("height", this.#rows * ROW);
  }

  #draw(node, left) {
    const { beam, parent } = node;
    const label = visible(beam.token);
    const width = Math.ceil(this.#ruler.measureText(label).width) + 2 * PADDING;
    const [from, y] = [parent.row, node.row].map((row) => (row + 0.5) * ROW);
    const bend = left - GAP / 2;
    const curve = `C${bend} ${from} ${bend} ${y} ${left} ${y}`;
    node.right = left + width;
    node.shape = shape(
      "g",
      { class: beam.finished ? "finished" : undefined },
      shape("title", {}, `${label}: cumulative logprob ${beam.cumulative_logprob.toFixed(3)}`),
      shape("path", { d: `M${parent.right} ${from}H${left - GAP}${curve}` }),
      shape("rect", { x: left, y: y - HEIGHT / 2, width, height: HEIGHT, rx: 5 }),
      shape("text", { x: left + PADDING, y: y + 4 }, label),
    );
    this.#svg.append(node.shape);
    this.#width = Math.max(this.#width, node.right);
    this.#rows = Math.max(this.#rows, node.row + 1);
  }

  #finish(sequences) {
    this.#isFinished = true;
    sequences.forEach((ids, rank) => {
      let node = this.#root;
      for (const id of ids) {
        node = node?.children.find(({ beam }) => beam.id === id);
        node?.shape.classList.add("returned", ...(rank === 0 ? ["best"] : []));
      }
    });
    for (const node of this.#nodes.toReversed()) {
      node.survives = node.beam.finished || node.children.some((child) => child.survives);
      if (!node.survives && !node.shape.matches(".returned")) node.shape.classList.add("dropped");
    }
    this.#note.textContent =
      this.#nodes.length > MAX_NODES
        ? "Only the first steps are shown."
        : "Filled: the best. Dashed: dropped. Bold: ended.";
  }
}
