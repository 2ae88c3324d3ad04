// An answer's text, token by token: its reasoning, content and tool calls as they were drawn.
import { wasDrafted } from "./answer.js";
import { counted, element, percent, setText } from "./dom.js";
import { align, bytesOf } from "./spelling.js";

const LEVELS = [0.03, 0.1, 0.3, 0.7]; // As in the page's legend.
const nodes = new WeakMap();

export const nodeOf = (token) => nodes.get(token);
export const levelOf = (logprob) => LEVELS.filter((level) => Math.exp(logprob) >= level).length;

function tokenNode(token, piece) {
  const node = element("span", { class: "token" }, piece);
  node.classList.toggle("line-break", piece.startsWith("\n"));
  node.classList.toggle("spaced", /^ \S/.test(piece));
  node.classList.toggle("drafted", wasDrafted(token));
  node.classList.toggle("picked", token.picked === true);
  nodes.set(token, node);
  if (token.logprob === null) return node; // The first token of an echoed prompt.
  node.dataset.level = levelOf(token.logprob);
  node.title = percent(token.logprob) + (wasDrafted(token) ? ", drafted" : "");
  node.setAttribute("role", "button");
  node.tabIndex = -1;
  return node;
}

// A line breaks before a token's leading space, not between the space and its word.
const withBreak = (node) => (node.matches(".spaced") ? [element("wbr"), node] : [node]);

export class TokenText {
  #answer;
  #decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  #nodes = [];
  #tabStop = null; // An answer is one stop for the Tab key, and the arrow keys move within it.
  #hasCalls = false;
  #hasEnded = false;
  #thoughtsTitle = element("summary");
  #thoughts = element("div", { class: "tokens", dir: "auto" });
  #reasoning = element(
    "details",
    { class: "reasoning", open: "", hidden: "" },
    this.#thoughtsTitle,
    this.#thoughts,
  );
  #content = element("div", { class: "tokens content", dir: "auto" });
  #calls = element("div", { class: "tokens call-tokens" });
  #prompt = element("span", { class: "prompt" });
  #plain = element("span"); // For an answer that has no tokens, such as an edited one.
  node = element("div", { class: "text" }, this.#reasoning, this.#content, this.#calls);

  // `onSelect` gets a token's position, and whether the user asks to go on to its candidates.
  constructor(answer, prompt, onSelect) {
    this.#answer = answer;
    this.#prompt.append(prompt);
    this.#content.append(this.#prompt, this.#plain);
    this.node.addEventListener("click", ({ target }) => {
      const position = this.#nodes.indexOf(target.closest("[role=button]"));
      if (position >= 0) onSelect(position, false);
    });
    this.node.addEventListener(
      "focusin",
      ({ target }) => target.matches(".token") && this.#setTabStop(target),
    );
    this.node.addEventListener("keydown", (event) => this.#onKey(event, onSelect));
    this.#reasoning.addEventListener("toggle", () => this.#setTabStop(this.#firstInSight()));
  }

  update() {
    const { tokens, reasoningTokens, text, calls, finishReason } = this.#answer;
    for (const token of tokens.slice(this.#nodes.length)) {
      const node = tokenNode(token, this.#decoder.decode(bytesOf(token.token), { stream: true }));
      const isThought = this.#nodes.push(node) <= reasoningTokens;
      (isThought ? this.#thoughts : this.#hasCalls ? this.#calls : this.#content).append(
        ...withBreak(node),
      );
    }
    if (!this.#tabStop) this.#setTabStop(this.#firstInSight());
    this.#prompt.hidden = tokens.length > 0 && tokens[0].id === undefined; // It is echoed.
    setText(this.#plain, tokens.length === 0 ? text : "");
    setText(this.#thoughtsTitle, `Reasoning · ${counted(reasoningTokens, "token")}`);
    this.#reasoning.hidden = reasoningTokens === 0;
    if (calls.length > 0 && !this.#hasCalls) this.#setCallsApart();
    if (finishReason && !this.#hasEnded) this.#markOmitted();
  }

  #firstInSight() {
    return (this.#reasoning.open ? this.node : this.#content).querySelector("[role=button]");
  }

  #setTabStop(node) {
    if (this.#tabStop) this.#tabStop.tabIndex = -1;
    this.#tabStop = node;
    if (node) node.tabIndex = 0;
  }

  #onKey(event, onSelect) {
    const at = this.#nodes.indexOf(event.target);
    if (at < 0 || event.ctrlKey || event.metaKey || event.altKey) return;
    const moves = {
      ArrowLeft: at - 1,
      ArrowRight: at + 1,
      Home: 0,
      End: this.#nodes.length - 1,
      Enter: at,
      " ": at,
    };
    const next = moves[event.key];
    if (!this.#nodes[next]?.hasAttribute("role")) return;
    event.preventDefault();
    if (next < this.#answer.reasoningTokens) this.#reasoning.open = true;
    onSelect(next, event.key === "Enter" || event.key === " ");
  }

  // Each token of the content, with the part of it that is in the text.
  #aligned() {
    const tokens = [...this.#content.querySelectorAll(".token")];
    const ranges = align(
      tokens.map((node) => node.textContent),
      this.#answer.text,
    );
    return tokens.map((node, index) => [node, ...ranges[index]]);
  }

  // A call is known for one only some tokens after it has begun.
  #setCallsApart() {
    this.#hasCalls = true;
    const aligned = this.#aligned();
    const first = aligned.findIndex(
      ([node, , end]) => end < node.textContent.length && node.textContent.trim(),
    );
    if (first < 0) return;
    this.#calls.append(...aligned.slice(first).flatMap(([node]) => withBreak(node)));
    for (const left of this.#content.querySelectorAll("wbr:not(:has(+ .token))")) left.remove();
  }

  #markOmitted() {
    this.#hasEnded = true;
    const omitted = (part) => (part ? element("span", { class: "omitted" }, part) : "");
    for (const [node, start, end] of this.#aligned()) {
      const piece = node.textContent;
      if (end - start === piece.length) continue;
      node.replaceChildren(
        omitted(piece.slice(0, start)),
        piece.slice(start, end),
        omitted(piece.slice(end)),
      );
    }
  }
}
