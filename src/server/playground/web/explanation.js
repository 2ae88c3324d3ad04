// What /v1/explain says of the side in view.
import { call } from "./api.js";
import { annotateControls } from "./controls.js";
import { withPrompt } from "./conversation.js";
import { byId, element, shortened } from "./dom.js";
import { readJob } from "./job.js";
import { json } from "./literals.js";
import * as openai from "./openai.js";
import { mode, sideInView, valuesOf } from "./settings.js";

const DELAY_MS = 80; // So that a dragged slider is not a flood of requests.
const MAX_VALUE = 32; // A schema would fill the column.

let asking = null;

function valueRow({ name, value, source, no_effect }) {
  const cells = [
    name,
    shortened(typeof value === "string" ? value : json(value), MAX_VALUE),
    source,
  ];
  const attributes = no_effect ? { class: "idle", title: `No effect: ${no_effect}` } : {};
  return element("tr", attributes, ...cells.map((cell) => element("td", {}, cell)));
}

function show({ strategy = "", reason = "", values = [] }, error) {
  byId("strategy").textContent = strategy;
  byId("reason").textContent = error?.message ?? reason;
  byId("reason").className = error ? "error" : "muted";
  byId("values").replaceChildren(...values.map(valueRow));
  annotateControls(values, error?.field);
}

export async function explain() {
  asking?.abort();
  const { signal } = (asking = new AbortController());
  try {
    const job = withPrompt(readJob(valuesOf(sideInView())), mode(), [], { text: "Hi" });
    await new Promise((resolve) => setTimeout(resolve, DELAY_MS));
    show(await call("v1/explain", openai.request(job).body, signal));
  } catch (error) {
    if (!signal.aborted) show({}, error.status === 401 ? null : error);
  }
}
