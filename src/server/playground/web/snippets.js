// The request to copy. Another protocol or client is another row of SNIPPETS.
import { baseUrl, call, hasKey } from "./api.js";
import { draftQuestion } from "./composer.js";
import { model } from "./connection.js";
import { shownVersion, thread, withPrompt } from "./conversation.js";
import { byId, element } from "./dom.js";
import { readJob } from "./job.js";
import { json, shell } from "./literals.js";
import * as lmi from "./lmi.js";
import * as openai from "./openai.js";
import { mode, sideInView, valuesOf } from "./settings.js";
import * as triton from "./triton.js";

function curl({ path, body }, { baseUrl, keyVariable }) {
  return [
    `curl ${shell(baseUrl + path)}`,
    "-H 'Content-Type: application/json'",
    ...(keyVariable ? [`-H "Authorization: Bearer $${keyVariable}"`] : []),
    `-d ${shell(json(body))}`,
  ].join(" \\\n  ");
}

// A protocol's `request` turns a job into {path, body}, and `write` turns that into a program.
const PROTOCOLS = { OpenAI: openai, Triton: triton, LMI: lmi };
const SNIPPETS = [
  { label: "curl", protocol: "OpenAI", write: curl },
  { label: "Python", protocol: "OpenAI", write: openai.pythonClient },
  { label: "Triton", protocol: "Triton", write: curl },
  { label: "LMI", protocol: "LMI", write: curl },
];

let asking = null;

// The draft's request, or else the last turn's, under the side in view.
function currentJob() {
  const turns = thread(mode());
  const question =
    draftQuestion() ?? (turns.length > 0 ? shownVersion(turns.pop()).question : { text: "Hello" });
  return withPrompt({ model, ...readJob(valuesOf(sideInView())) }, mode(), turns, question);
}

// Each protocol has its own defaults, so one job may resolve to different strategies.
async function resolve(protocol, signal) {
  const result = { protocol };
  try {
    result.request = await PROTOCOLS[protocol].request(currentJob(), signal);
    const path = `v1/explain?protocol=${protocol.toLowerCase()}`;
    return { ...result, ...(await call(path, result.request.body, signal)) };
  } catch (error) {
    return { ...result, strategy: "refused", reason: error.message };
  }
}

async function showSnippet() {
  asking?.abort();
  const { signal } = (asking = new AbortController());
  // The old request stays in sight until the new one is ready, but cannot be copied.
  byId("copy").textContent = "Copy";
  byId("copy").disabled = true;
  const results = await Promise.all(Object.keys(PROTOCOLS).map((name) => resolve(name, signal)));
  if (signal.aborted) return;
  const { protocol, write } = SNIPPETS[byId("snippets").querySelector(":checked").value];
  const { request, reason } = results.find((result) => result.protocol === protocol);
  const server = { baseUrl, keyVariable: hasKey() ? "TOKENDRAW_API_KEY" : null };
  byId("snippet").textContent = request ? write(request, server) : reason;
  byId("copy").disabled = !request;
  const items = results.map(({ protocol, strategy, reason }) =>
    element("span", { title: reason }, `${protocol} `, element("code", {}, strategy)),
  );
  byId("resolutions").replaceChildren(...items);
}

async function copy() {
  try {
    await navigator.clipboard.writeText(byId("snippet").textContent);
    byId("copy").textContent = "Copied";
  } catch {
    // Browsers keep the clipboard from pages on plain HTTP, loopback aside.
    getSelection().selectAllChildren(byId("snippet"));
    byId("copy").textContent = "Press Ctrl+C";
  }
}

export function setUpSnippets() {
  SNIPPETS.forEach(({ label }, value) => {
    const input = element("input", { type: "radio", name: "snippet", value });
    input.checked = value === 0;
    byId("snippets").append(element("label", {}, input, label));
  });
  byId("snippets").addEventListener("input", showSnippet);
  byId("copy").addEventListener("click", copy);
  byId("show-request").addEventListener("click", () => {
    byId("request").showModal();
    showSnippet();
  });
}
