// The settings as a link, such as /#mode=chat&temperature=0.8&compare=true&b.temperature=1.2. They
// are in the fragment, which no server or proxy is sent. Opening one only fills in the controls.
import { baseUrl } from "./api.js";
import { openChangedGroups } from "./controls.js";
import { byId } from "./dom.js";
import { applies, ROWS } from "./groups.js";
import { copyWithNotice, offerUndo } from "./notices.js";
import { DEFAULTS, mode, settings, updateSettings, valuesOf } from "./settings.js";

function link() {
  const { values, compares, changes } = settings;
  const sides = compares ? [values, valuesOf("B")] : [values];
  const fields = new URLSearchParams({ mode: mode() });
  const used = ROWS.filter((row) => sides.some((side) => applies(row, side)));
  for (const { name, value } of used) if (values[name] || value) fields.set(name, values[name]);
  if (compares) {
    fields.set("compare", true);
    for (const { name } of used) if (name in changes) fields.set(`b.${name}`, changes[name]);
  }
  return `${baseUrl}#${fields}`;
}

function followLink() {
  const fields = [...new URLSearchParams(location.hash.slice(1))];
  if (!fields.some(([name]) => Object.hasOwn(DEFAULTS.values, name))) return;
  const values = Object.fromEntries(fields);
  const compares = values.compare === "true";
  const ofB = fields
    .filter(([name]) => name.startsWith("b."))
    .map(([name, value]) => [name.slice(2), value]);
  const before = settings;
  updateSettings({
    values,
    compares,
    changes: compares ? Object.fromEntries(ofB) : DEFAULTS.changes,
  });
  openChangedGroups();
  // Or a reload would undo what the user changes next.
  history.replaceState(null, "", location.pathname + location.search);
  offerUndo("The link's settings are in force.", () => updateSettings(before));
}

export function setUpLink() {
  byId("copy-link").addEventListener("click", () =>
    copyWithNotice(link(), "Link copied. It holds the settings, but no messages and no API key."),
  );
  addEventListener("hashchange", followLink);
  followLink();
}
