// What the page has to say above the composer: an error, and a notice of what it has just done.
import { hasKey } from "./api.js";
import { button, iconButton } from "./buttons.js";
import { byId, element } from "./dom.js";

export function showError(error) {
  const needsKey = error?.status === 401;
  const keyProblem = hasKey() ? "The server refused this key." : "The server needs an API key.";
  byId("error").textContent = needsKey ? keyProblem : (error?.message ?? "");
  byId("error").hidden = !error;
  if (!needsKey) return;
  byId("key-form").hidden = false;
  byId("key").focus();
}

export function hideNotice() {
  if (byId("notice").contains(document.activeElement)) byId("draft").focus();
  byId("notice").hidden = true;
}

export function showNotice(text, ...extras) {
  const dismiss = iconButton("Dismiss", hideNotice, "close");
  byId("notice").replaceChildren(element("span", { role: "status" }, text), ...extras, dismiss);
  byId("notice").hidden = false;
}

export function offerUndo(text, undo) {
  const onClick = () => {
    hideNotice();
    undo();
  };
  showNotice(text, button("Undo", onClick, { class: "" }));
}

export async function copyWithNotice(text, notice) {
  try {
    await navigator.clipboard.writeText(text);
    showNotice(notice);
  } catch {
    // Browsers keep the clipboard from pages on plain HTTP, loopback aside.
    const box = element("textarea", { readonly: "", rows: 1, "aria-label": "Text to copy" }, text);
    showNotice("Press Ctrl+C", box);
    box.select();
  }
}
