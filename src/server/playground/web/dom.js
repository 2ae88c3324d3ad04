// Children are nodes or plain text, never markup: that is what keeps a model's output inert.

export const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

export function element(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function shape(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// A token on its own, with its whitespace in sight.
export function visible(token) {
  const marks = { " ": "·", "\n": "↵", "\r": "␍", "\t": "⇥" };
  return token.replace(/[ \n\r\t]/g, (space) => marks[space]);
}

export function percent(logprob) {
  const share = 100 * Math.exp(logprob);
  return share < 0.01 ? "<0.01%" : `${share.toFixed(share < 1 ? 2 : 1)}%`;
}

export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export const shortened = (text, most) => (text.length > most ? `${text.slice(0, most)}…` : text);

// These two leave alone what is already right, so that it keeps the focus and the selection.

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function setChildren(parent, children) {
  for (const child of [...parent.children]) if (!children.includes(child)) child.remove();
  children.forEach((child, index) => {
    if (parent.children[index] !== child)
      parent.insertBefore(child, parent.children[index] ?? null);
  });
}

// Shift+Enter stays a new line, and an input method's Enter still picks its word.
export function onEnter(box, act) {
  box.addEventListener("keydown", (event) => {
    // Safari ends the composition before that key, which only its code gives away.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229)
      return;
    event.preventDefault();
    event.stopPropagation();
    act(event);
  });
}
