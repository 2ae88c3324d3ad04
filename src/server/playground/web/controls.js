// The settings panel: a control for each row of groups.js, showing the side in view.
import { button } from "./buttons.js";
import { byId, element, setText, shortened } from "./dom.js";
import { applies, GROUPS } from "./groups.js";
import { offerUndo } from "./notices.js";
import {
  DEFAULTS,
  mode,
  onSettingsChange,
  settings,
  setValue,
  sideInView,
  updateSettings,
  valuesOf,
  viewSide,
} from "./settings.js";

const controls = [];
const groups = [];

function makeInput({ type = "number", options, hint }) {
  if (options) {
    const choices = Object.entries(options).map(([value, label]) =>
      element("option", { value }, label),
    );
    return element("select", {}, ...choices);
  }
  if (type === "switch") return element("input", { type: "checkbox", role: "switch" });
  if (type !== "number") return element("textarea", { spellcheck: "false", placeholder: hint });
  return element("input", {
    type: "text",
    inputmode: "decimal",
    autocomplete: "off",
    placeholder: hint ?? "unset",
  });
}

function makeSlider({ name, slider: [min, max, step] }) {
  const slider = element("input", {
    type: "range",
    min,
    max,
    step,
    "aria-label": `${name} slider`,
  });
  slider.addEventListener("input", () => setValue(name, slider.value));
  return slider;
}

function makeControl(row) {
  const input = makeInput(row);
  input.id = `control-${row.name}`;
  input.addEventListener("input", () =>
    setValue(row.name, row.type === "switch" ? (input.checked ? "true" : "") : input.value),
  );
  const fillIn = () => {
    setValue(row.name, row.example);
    input.focus();
  };
  const parts = {
    input,
    slider: row.slider && makeSlider(row),
    example: row.example && button("Fill in an example", fillIn, { icon: "plus" }),
    other: element("small", { class: "other" }),
    note: element("small"),
  };
  const label = element("label", { for: input.id }, row.label ?? row.name);
  const node = element(
    "div",
    { class: "control", title: row.help },
    label,
    ...Object.values(parts).filter(Boolean),
  );
  node.classList.toggle("stacked", input.matches("textarea") || row.type === "word");
  controls.push({ row, node, ...parts });
  return controls.at(-1);
}

function showControl({ row, node, input, slider, example, other }) {
  const values = valuesOf(sideInView());
  const value = values[row.name];
  node.hidden = !applies(row, values);
  node.classList.toggle("unset", !value);
  if (row.type === "switch") input.checked = value !== "";
  else if (input.value !== value) input.value = value;
  if (example) example.hidden = value !== "";
  if (slider) {
    const [least, most, , unset] = row.slider;
    slider.value = value || unset;
    slider.style.setProperty("--filled", `${(100 * (slider.value - least)) / (most - least)}%`);
  }
  const otherSide = sideInView() === "A" ? "B" : "A";
  const theirs = valuesOf(otherSide)[row.name];
  other.dataset.side = otherSide;
  setText(
    other,
    settings.compares && theirs !== value
      ? `${otherSide} has ${shortened(theirs, 24) || "it unset"}`
      : "",
  );
}

function isChanged({ row, node }) {
  const sides = settings.compares ? ["A", "B"] : ["A"];
  return (
    !node.hidden && sides.some((side) => valuesOf(side)[row.name] !== DEFAULTS.values[row.name])
  );
}

function show() {
  byId("modes").querySelector(`[value=${mode()}]`).checked = true;
  byId("sides").querySelector(`[value=${sideInView()}]`).checked = true;
  byId("compare").checked = settings.compares;
  byId("sides").hidden = byId("sides-note").hidden = !settings.compares;
  controls.forEach(showControl);
  for (const { node, members } of groups) {
    node.hidden = members.every((control) => control.node.hidden);
    node.classList.toggle("changed", members.some(isChanged));
  }
}

export function openChangedGroups() {
  for (const { node } of groups) node.open ||= node.matches(".changed");
}

// Marks the controls whose values have no effect, and the one at fault.
export function annotateControls(values, faultyField) {
  for (const { row, node, input, note } of controls) {
    const idle = values.find(
      ({ name, source }) => name === row.name && source === "request",
    )?.no_effect;
    note.textContent = idle ? `No effect: ${idle}.` : "";
    node.classList.toggle("idle", Boolean(idle));
    input.setAttribute("aria-invalid", (row.field ?? row.name) === faultyField?.split(/[.[]/)[0]);
  }
}

function reset() {
  const before = settings;
  updateSettings({ ...DEFAULTS, values: { ...DEFAULTS.values, mode: mode() } });
  offerUndo("The settings were reset.", () => updateSettings(before));
}

export function setUpControls() {
  for (const [title, rows] of Object.entries(GROUPS)) {
    const members = rows.map(makeControl);
    const node = element(
      "details",
      {},
      element("summary", {}, title),
      ...members.map((each) => each.node),
    );
    node.open = groups.length === 0;
    groups.push({ node, members });
    byId("controls").append(node);
  }
  byId("modes").addEventListener("input", ({ target }) => setValue("mode", target.value));
  byId("sides").addEventListener("input", ({ target }) => viewSide(target.value));
  byId("compare").addEventListener("input", ({ target }) => {
    updateSettings({ compares: target.checked });
    viewSide("B");
  });
  byId("reset").addEventListener("click", reset);
  byId("show-settings").addEventListener("click", ({ currentTarget: toggle }) =>
    toggle.setAttribute("aria-expanded", toggle.getAttribute("aria-expanded") === "false"),
  );
  onSettingsChange(show);
  show();
}
