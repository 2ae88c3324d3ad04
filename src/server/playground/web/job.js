// Reads one side's values as a job: {params, chat, guide, prediction, system}. With a `model`, and
// `messages` or a `prompt`, a job says all that a request does, whatever the protocol.
import { RequestError } from "./api.js";
import { applies, ROWS } from "./groups.js";
import { parseJson } from "./literals.js";

function readJson(text, field) {
  try {
    return parseJson(text);
  } catch (error) {
    throw new RequestError(`${field}: not valid JSON (${error.message})`, field);
  }
}

function readNumber(text, field) {
  if (/^-?\d+$/.test(text.trim())) return BigInt(text);
  if (Number.isFinite(Number(text))) return Number(text);
  throw new RequestError(`${field}: must be a number`, field);
}

const READERS = {
  number: readNumber,
  json: readJson,
  choice: readJson,
  switch: readJson,
  lines: (text) => text.split("\n").filter(Boolean),
  text: (text) => text,
  word: (text) => text,
};

// Throws a RequestError that names the control.
export function readJob(values) {
  const job = { params: {}, chat: {} };
  const own = {};
  for (const row of ROWS.filter((each) => applies(each, values))) {
    const { name, type = "number", field = name, into = "params" } = row;
    const text = ["number", "json"].includes(type) ? values[name]?.trim() : values[name];
    if (text) (into ? job[into] : own)[name] = READERS[type](text, field);
  }
  const { extra = {}, guide: kind, system, prediction } = own;
  if (extra === null || typeof extra !== "object" || Array.isArray(extra)) {
    throw new RequestError("extra: must be a JSON object", "extra");
  }
  const guide = kind && { kind, value: own[kind] ?? "" };
  return { params: { ...job.params, ...extra }, chat: job.chat, guide, prediction, system };
}
