// The settings in force: {values, compares, changes}. `values` are side A's, with the mode, and
// `changes` are what side B has in their place.
import { ROWS } from "./groups.js";
import { recall, remember } from "./memory.js";
import { redraw } from "./redraw.js";

const MODE = { name: "mode", value: "chat", options: { chat: "", completion: "" }, shared: true };
const ALL_ROWS = [MODE, ...ROWS];

export const DEFAULTS = {
  values: Object.fromEntries(ALL_ROWS.map(({ name, value = "" }) => [name, value])),
  compares: false,
  changes: { temperature: "1.2" },
};

// A link or an older page may hold anything.
function knownValues(values, rows) {
  const fits = ({ name, type, options }) =>
    typeof values?.[name] === "string" &&
    (type === "switch"
      ? ["", "true"].includes(values[name])
      : !options || Object.hasOwn(options, values[name]));
  return Object.fromEntries(rows.filter(fits).map(({ name }) => [name, values[name]]));
}

const checked = ({ values, compares, changes }) => ({
  values: { ...DEFAULTS.values, ...knownValues(values, ALL_ROWS) },
  compares: compares === true,
  changes: knownValues(
    changes,
    ALL_ROWS.filter(({ shared }) => !shared),
  ),
});

const listeners = [];
let editedSide = "A";

export let settings = checked(recall("settings") ?? DEFAULTS);

export const mode = () => settings.values.mode;
export const sideInView = () => (settings.compares ? editedSide : "A");
export const valuesOf = (side) => ({ ...settings.values, ...(side === "B" && settings.changes) });
export const onSettingsChange = (listener) => listeners.push(listener);

export function updateSettings(parts) {
  settings = checked({ ...settings, ...parts });
  remember("settings", settings);
  for (const listener of listeners) listener();
  redraw();
}

export function viewSide(side) {
  editedSide = side;
  updateSettings({});
}

// On the side in view.
export function setValue(name, value) {
  if (sideInView() === "A" || ALL_ROWS.find((row) => row.name === name).shared) {
    return updateSettings({ values: { ...settings.values, [name]: value } });
  }
  updateSettings({
    changes: { ...settings.changes, [name]: value === settings.values[name] ? null : value },
  });
}
