import * as api from "./api.js";
import { BeamTree } from "./beams.js";
import { addExchange, isChat, readPrompt, setUpComposer, useCompletionMode } from "./composer.js";
import { readControls, setUpControls } from "./controls.js";
import { byId } from "./dom.js";
import { showExplanation } from "./explanation.js";
import * as openai from "./openai.js";
import { setUpPictures } from "./pictures.js";
import { clearSnippet, expireSnippet, setUpSnippets, showSnippet } from "./snippets.js";
import { Sequence, setUpTokens } from "./tokens.js";

const EXPLAIN_DELAY_MS = 80; // So that a dragged slider is not a flood of requests.

let model = "";
let explaining = null;
let generating = null;
let answer = null; // The last chat answer, which a reply would follow.

const readJob = () => ({ model, ...readPrompt(), ...readControls() });

function showError(error) {
  const needsKey = error?.status === 401;
  const keyProblem = api.hasKey() ? "The server refused this key." : "The server needs an API key.";
  byId("error").textContent = needsKey ? keyProblem : (error?.message ?? "");
  byId("error").hidden = !error;
  if (!needsKey) return;
  byId("key-form").hidden = false;
  byId("key").focus();
}

function showButtons() {
  byId("stop").disabled = !generating;
  byId("reply").hidden = answer === null || !isChat();
}

// Brings the strategy and the request to copy in line with the controls.
async function refresh() {
  showButtons();
  explaining?.abort();
  const { signal } = (explaining = new AbortController());
  expireSnippet();
  let job = null;
  try {
    job = readJob();
    await new Promise((resolve) => setTimeout(resolve, EXPLAIN_DELAY_MS));
    showSnippet(job, signal);
    showExplanation(await api.call("v1/explain", openai.request(job).body, signal));
  } catch (error) {
    if (!job) clearSnippet();
    if (!signal.aborted) showExplanation({}, error.status === 401 ? null : error);
  }
}

async function run(job, signal) {
  const { path, body } = openai.watchedRequest(job);
  const sequences = [];
  let tree = null;
  let last = null;
  const start = performance.now();
  for await (const chunk of api.stream(path, body, signal)) {
    // The previous output stays until the server has accepted this request.
    if (!last) {
      byId("output").replaceChildren();
      byId("rivals").replaceChildren();
      byId("beams").hidden = true;
    }
    last = chunk;
    for (const step of chunk.beam_steps ?? []) (tree ??= new BeamTree()).addStep(step);
    for (const choice of chunk.choices.map(openai.readChoice)) {
      while (sequences.length <= choice.index) {
        sequences.push(new Sequence());
        byId("output").append(sequences.at(-1).node);
      }
      sequences[choice.index].add(choice);
    }
  }
  tree?.finish(sequences.map(({ ids }) => ids));
  if (job.messages) answer = sequences[0].text;
  const seconds = ((performance.now() - start) / 1000).toFixed(1);
  // An older browser rounds a large seed, and a rounded one would not repeat the draw.
  const isExact = typeof last.seed === "bigint" || Number.isSafeInteger(last.seed);
  const samples = last.strategy !== "greedy" && last.strategy !== "beam_search";
  return `Done in ${seconds} s${samples && isExact ? ` with seed ${last.seed}` : ""}`;
}

async function generate() {
  generating?.abort();
  const attempt = (generating = new AbortController());
  answer = null;
  showError(null);
  showButtons();
  byId("status").textContent = "Generating…";
  let status = "";
  try {
    status = await run(readJob(), attempt.signal);
  } catch (error) {
    if (attempt.signal.aborted) status = "Stopped";
    else showError(error);
  }
  attempt.abort(); // After a fault of our own, the server would still be generating.
  if (generating !== attempt) return;
  generating = null;
  byId("status").textContent = status;
  showButtons();
}

async function connect() {
  try {
    model = (await api.call("v1/models")).data[0].id;
    byId("model").textContent = model;
    byId("key-form").hidden = true;
    showError(null);
    // A model without a chat template cannot tokenize messages.
    const messages = [{ role: "user", content: "Hi" }];
    await api.call("tokenize", { messages }).catch(useCompletionMode);
  } catch (error) {
    showError(error);
  }
  refresh();
}

setUpComposer();
setUpControls();
setUpPictures(refresh, showError);
setUpSnippets();
setUpTokens();

document.addEventListener("input", ({ target }) => target.id === "key" || refresh());
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") generating?.abort();
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  generate();
});
byId("generate").addEventListener("click", generate);
byId("stop").addEventListener("click", () => generating?.abort());
byId("reply").addEventListener("click", () => {
  addExchange(answer, refresh);
  answer = null;
  refresh();
});
byId("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  api.setKey(byId("key").value.trim());
  connect();
});

connect();
