// Buttons, and their icons: strokes on a grid of 16.
import { element, shape } from "./dom.js";

const ICONS = {
  again: "M13.5 8A5.5 5.5 0 1 1 11.9 4.1L13.5 5.7M13.5 2.2V5.7H10",
  back: "M10 3.5 5.5 8 10 12.5",
  close: "M4 4l8 8M12 4l-8 8",
  code: "M5.5 4.5 2 8l3.5 3.5M10.5 4.5 14 8l-3.5 3.5",
  copy: "M5.5 5.5h8v8h-8zM3 10.5h-.5v-8h8V3",
  edit: "M2.5 13.5l.7-3.2 7.8-7.8 2.5 2.5-7.8 7.8z",
  forth: "M6 3.5 10.5 8 6 12.5",
  link: "M6.5 11.5H5a3.5 3.5 0 0 1 0-7h1.5M9.5 4.5H11a3.5 3.5 0 0 1 0 7H9.5M5.5 8h5",
  onward: "M2.5 8H13M9 4l4 4-4 4",
  picture: "M2 3h12v10H2zM2 11l3.5-3.5L9 11l2-2 3 3M10.5 6h.1",
  plus: "M8 3v10M3 8h10",
  send: "M8 13V3M4 7l4-4 4 4",
  sliders: "M2 4.5h12M2 11.5h12M5.5 2.5v4M10.5 9.5v4",
  stop: "M4 4h8v8H4z",
  trash: "M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.5 9h7l.5-9",
};

const icon = (name) =>
  shape(
    "svg",
    { class: "icon", viewBox: "0 0 16 16", "aria-hidden": true },
    shape("path", { d: ICONS[name] }),
  );

export function button(label, onClick, { icon: name, ...attributes } = {}) {
  const content = name ? [icon(name), label] : [label];
  const node = element("button", { type: "button", class: "quiet", ...attributes }, ...content);
  node.addEventListener("click", onClick);
  return node;
}

export const iconButton = (label, onClick, name) =>
  button("", onClick, { icon: name, title: label, "aria-label": label });

export function setUpIcons() {
  for (const node of document.querySelectorAll("[data-icon]"))
    node.prepend(icon(node.dataset.icon));
}
