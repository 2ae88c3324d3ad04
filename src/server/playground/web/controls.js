// The parameter controls. An empty one is unset, which differs from a neutral value.
import { RequestError } from "./api.js";
import { byId, element } from "./dom.js";
import { parseJson } from "./literals.js";

const GUIDES = {
  "": { label: "Free text" },
  json_object: { label: "Any JSON object" },
  json: {
    label: "JSON schema",
    example: `{"type": "object",
 "properties": {
  "name": {"type": "string"},
  "year": {"type": "integer"}},
 "required": ["name", "year"]}`,
  },
  regex: { label: "Regular expression", example: "(Yes|No), because [a-z ]{10,60}\\." },
  grammar: { label: "EBNF grammar", example: 'root ::= item (", " item){2}\nitem ::= [a-z]+' },
};

// From a value's JSON to its label.
const EARLY_STOPPING = { "": "unset", true: "true", false: "false", '"never"': "never" };

// A slider is [least, most, step, place when unset]. The box beside it takes any value.
const GROUPS = {
  Sampling: [
    { name: "temperature", slider: [0, 2, 0.05, 1], value: "0.8" },
    { name: "top_p", slider: [0, 1, 0.01, 1], value: "0.9" },
    { name: "top_k", slider: [0, 100, 1, 0] },
    { name: "min_p", slider: [0, 1, 0.01, 0] },
    { name: "max_tokens", value: "80" },
    { name: "n" },
    { name: "seed" },
  ],
  "Other filters": [
    { name: "top_n_sigma", slider: [0, 4, 0.1, 0] },
    { name: "typical_p", slider: [0.01, 1, 0.01, 1] },
    { name: "xtc_probability", slider: [0, 1, 0.05, 0] },
    { name: "xtc_threshold", slider: [0, 0.5, 0.01, 0.1] },
  ],
  Penalties: [
    { name: "repetition_penalty", slider: [0.5, 2, 0.05, 1] },
    { name: "presence_penalty", slider: [-2, 2, 0.1, 0] },
    { name: "frequency_penalty", slider: [-2, 2, 0.1, 0] },
  ],
  "Beam search": [
    { name: "use_beam_search", type: "switch" },
    { name: "best_of", label: "best_of (width)", slider: [1, 16, 1, 1], value: "4", beams: true },
    { name: "length_penalty", slider: [-2, 2, 0.1, 0], beams: true },
    { name: "early_stopping", type: "choice", options: EARLY_STOPPING, beams: true },
  ],
  "Guided decoding": [
    { name: "guide", label: "Constraint", type: "guide" },
    { name: "response_format", label: "Definition", type: "text" },
  ],
  More: [
    { name: "stop", label: "stop, one on each line", type: "lines" },
    { name: "extra", label: "Other fields, as JSON", type: "text", hint: '{"min_tokens": 8}' },
  ],
};

const controls = new Map();

function readJson(text, field) {
  try {
    return parseJson(text);
  } catch (error) {
    throw new RequestError(`${field}: not valid JSON (${error.message})`, field);
  }
}

function readNumber(text, field) {
  if (/^-?\d+$/.test(text)) return BigInt(text);
  if (Number.isFinite(Number(text))) return Number(text);
  throw new RequestError(`${field}: must be a number`, field);
}

const select = (options) =>
  element("select", {}, ...options.map(([value, label]) => element("option", { value }, label)));
const textarea = ({ hint }) => element("textarea", { spellcheck: "false", placeholder: hint });

// How each type of control is made, and how it is read if it is a parameter. Undefined is unset.
const TYPES = {
  number: {
    make: () => element("input", { type: "text", inputmode: "decimal", placeholder: "unset" }),
    read: ({ value }, name) => (value.trim() ? readNumber(value.trim(), name) : undefined),
  },
  switch: {
    make: () => element("input", { type: "checkbox" }),
    read: ({ checked }) => checked || undefined,
  },
  choice: {
    make: ({ options }) => select(Object.entries(options)),
    read: ({ value }) => (value ? parseJson(value) : undefined),
  },
  lines: {
    make: textarea,
    read: ({ value }) => (value ? value.split("\n").filter(Boolean) : undefined),
    stacked: true,
  },
  guide: {
    make: () => select(Object.entries(GUIDES).map(([kind, { label }]) => [kind, label])),
    stacked: true,
  },
  text: { make: textarea, stacked: true },
};

function makeSlider(row, input, { name, slider: [min, max, step, unset] }) {
  const slider = element("input", { type: "range", min, max, step });
  slider.setAttribute("aria-label", `${name} slider`);
  const follow = () => {
    slider.value = input.value || unset;
    row.classList.toggle("unset", !input.value);
  };
  input.addEventListener("input", follow);
  slider.addEventListener("input", () => {
    input.value = slider.value;
    follow();
  });
  follow();
  return slider;
}

function makeControl(spec) {
  const type = TYPES[spec.type ?? "number"];
  const input = type.make(spec);
  input.id = `control-${spec.name}`;
  if (spec.value) input.value = spec.value;
  const label = element("label", { for: input.id }, spec.label ?? spec.name);
  const row = element("div", { class: type.stacked ? "control stacked" : "control" }, label, input);
  const note = element("small");
  row.append(...(spec.slider ? [makeSlider(row, input, spec)] : []), note);
  controls.set(spec.name, { ...spec, type, input, row, note });
  return row;
}

function hideUnused() {
  const searches = controls.get("use_beam_search").input.checked;
  for (const { beams, row } of controls.values()) row.hidden = beams && !searches;
  controls.get("response_format").row.hidden = !GUIDES[controls.get("guide").input.value].example;
}

export function setUpControls() {
  Object.entries(GROUPS).forEach(([title, specs], index) => {
    const group = element("details", {}, element("summary", {}, title), ...specs.map(makeControl));
    group.open = index === 0;
    byId("controls").append(group);
  });
  // Each kind of guide keeps its own text.
  const kind = controls.get("guide").input;
  const definition = controls.get("response_format").input;
  const edited = {};
  definition.addEventListener("input", () => (edited[kind.value] = definition.value));
  kind.addEventListener("input", () => {
    definition.value = edited[kind.value] ?? GUIDES[kind.value].example ?? "";
  });
  byId("controls").addEventListener("input", hideUnused);
  hideUnused();
}

// Gives {params, guide}, or throws a RequestError that names the control.
export function readControls() {
  const params = {};
  for (const { name, type, input, row } of controls.values()) {
    const value = row.hidden ? undefined : type.read?.(input, name);
    if (value !== undefined) params[name] = value;
  }
  const extra = readJson(controls.get("extra").input.value.trim() || "{}", "extra");
  if (extra === null || typeof extra !== "object" || Array.isArray(extra)) {
    throw new RequestError("extra: must be a JSON object", "extra");
  }
  const kind = controls.get("guide").input.value;
  const text = controls.get("response_format").input.value;
  const guide = kind && { kind, value: kind === "json" ? readJson(text, "response_format") : text };
  return { params: { ...params, ...extra }, guide };
}

// Marks the controls whose values have no effect, and the one at fault.
export function annotateControls(values, faultyField) {
  for (const { name, input, row, note } of controls.values()) {
    const value = values.find((each) => each.name === name && each.source === "request");
    const idle = value?.no_effect;
    note.textContent = idle ? `No effect: ${idle}.` : "";
    row.classList.toggle("idle", Boolean(idle));
    input.setAttribute("aria-invalid", name === faultyField?.split(".")[0]);
  }
}
