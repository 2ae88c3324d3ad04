// The generated sequences, token by token.
import { byId, element, percent } from "./dom.js";
import { showRivals } from "./rivals.js";

const LEVELS = [0.03, 0.1, 0.3, 0.7]; // As in the page's legend.
const recordOf = new WeakMap();

// The server spells a token that is not whole characters as "bytes:\xe2\x82".
function bytesOf(token) {
  if (!/^bytes:(\\x[0-9a-f]{2})+$/.test(token)) return new TextEncoder().encode(token);
  return Uint8Array.from(token.split("\\x").slice(1), (hex) => parseInt(hex, 16));
}

function select(token) {
  byId("output").querySelector("[aria-pressed=true]")?.setAttribute("aria-pressed", false);
  // Each sequence is one stop for the Tab key; the arrow keys move within it.
  token.parentNode.querySelector("[tabindex='0']").tabIndex = -1;
  token.tabIndex = 0;
  token.setAttribute("aria-pressed", true);
  token.focus();
  showRivals(recordOf.get(token));
}

export class Sequence {
  text = "";
  ids = [];
  #reasoning = "";
  #decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  #tokens = element("div", { class: "tokens", dir: "auto" });
  #ending = element("p", { class: "ending muted" });
  node = element("div", { class: "sequence" }, this.#tokens, this.#ending);

  add({ text, reasoning = "", ids, records, finishReason, beamScore }) {
    this.text += text;
    this.#reasoning += reasoning;
    this.ids.push(...ids);
    for (const record of records) this.#addToken(record);
    if (!finishReason) return;
    this.#strikeOmitted();
    const score = beamScore === undefined ? "" : ` · beam score ${beamScore.toFixed(3)}`;
    const count = `${this.ids.length} token${this.ids.length === 1 ? "" : "s"}`;
    this.#ending.textContent = `${count} · finish reason: ${finishReason}${score}`;
  }

  #addToken(record) {
    const piece = this.#decoder.decode(bytesOf(record.token), { stream: true });
    const token = element("span", { class: "token" }, piece);
    token.classList.toggle("line-break", piece.startsWith("\n"));
    token.classList.toggle("spaced", /^ \S/.test(piece));
    this.#tokens.append(token);
    if (record.logprob === null) return; // The first token of an echoed prompt.
    token.dataset.level = LEVELS.filter((level) => Math.exp(record.logprob) >= level).length;
    token.title = percent(record.logprob);
    token.setAttribute("role", "button");
    token.tabIndex = this.#tokens.querySelector("[tabindex='0']") ? -1 : 0;
    recordOf.set(token, record);
  }

  // EOS, other special tokens and a stop string are drawn, but are no part of the text.
  #strikeOmitted() {
    let offset = 0;
    // Reasoning comes before the text, and is shown as it was drawn.
    let skipped = this.#tokens.textContent.indexOf(this.#reasoning) + this.#reasoning.length;
    for (const token of this.#tokens.children) {
      const piece = token.textContent;
      if (skipped > 0) {
        skipped -= piece.length;
        continue;
      }
      const rest = this.text.slice(offset, offset + piece.length);
      if (offset === 0 && rest !== piece && piece === ` ${rest.slice(0, piece.length - 1)}`) {
        offset += piece.length - 1; // SentencePiece's leading space.
        continue;
      }
      const shown = piece.startsWith(rest) ? rest : "";
      offset += shown.length;
      if (shown === piece) continue;
      const omitted = element("span", { class: "omitted" }, piece.slice(shown.length));
      token.replaceChildren(shown, omitted);
    }
  }
}

export function setUpTokens() {
  byId("output").addEventListener("click", ({ target }) => {
    const token = target.closest(".token");
    if (recordOf.has(token)) select(token);
  });
  byId("output").addEventListener("keydown", (event) => {
    const token = event.target;
    if (!recordOf.has(token) || event.ctrlKey || event.metaKey || event.altKey) return;
    const next = {
      ArrowLeft: token.previousSibling,
      ArrowRight: token.nextSibling,
      Home: token.parentNode.firstChild,
      End: token.parentNode.lastChild,
      Enter: token,
      " ": token,
    }[event.key];
    if (!recordOf.has(next)) return;
    event.preventDefault();
    select(next);
  });
}
