// The request to copy. Another protocol or client is another row of SNIPPETS.
import { baseUrl, call, hasKey } from "./api.js";
import { byId, element } from "./dom.js";
import { json, shell } from "./literals.js";
import * as lmi from "./lmi.js";
import * as openai from "./openai.js";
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

// The old request stays in sight until the new one is ready, but cannot be copied.
export function expireSnippet() {
  byId("copy").textContent = "Copy";
  byId("copy").disabled = true;
}

export function clearSnippet() {
  byId("snippet").textContent = "";
  byId("resolutions").replaceChildren();
}

// Each protocol has its own defaults, so one job may resolve to different strategies.
async function resolve(protocol, job, signal) {
  const result = { protocol };
  try {
    result.request = await PROTOCOLS[protocol].request(job, signal);
    const path = `v1/explain?protocol=${protocol.toLowerCase()}`;
    return { ...result, ...(await call(path, result.request.body, signal)) };
  } catch (error) {
    return { ...result, strategy: "refused", reason: error.message };
  }
}

export async function showSnippet(job, signal) {
  const names = Object.keys(PROTOCOLS);
  const results = await Promise.all(names.map((name) => resolve(name, job, signal)));
  if (signal.aborted) return;
  const { protocol, write } = SNIPPETS[byId("snippets").querySelector(":checked").value];
  const { request } = results.find((result) => result.protocol === protocol);
  const server = { baseUrl, keyVariable: hasKey() ? "TOKENDRAW_API_KEY" : null };
  byId("snippet").textContent = request ? write(request, server) : "";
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
  byId("copy").addEventListener("click", copy);
}
