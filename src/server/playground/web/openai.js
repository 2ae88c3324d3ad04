// The OpenAI protocol. A job is {model, messages or prompt, params, guide}, whatever the protocol.
import { python } from "./literals.js";

const RIVALS = 10;

const RESPONSE_FORMATS = {
  json_object: () => ({ type: "json_object" }),
  json: (schema) => ({ type: "json_schema", json_schema: { name: "answer", schema } }),
  regex: (regex) => ({ type: "regex", regex }),
  grammar: (ebnf) => ({ type: "ebnf", ebnf }),
};

// What the official client takes by name. The rest goes in extra_body.
const CLIENT_FIELDS = [
  ...["model", "messages", "prompt", "temperature", "top_p", "seed", "n", "max_tokens", "stop"],
  ...["presence_penalty", "frequency_penalty", "logit_bias"],
];

export function request({ model, messages, prompt, params, guide }) {
  const body = { model, ...(messages ? { messages } : { prompt }), ...params };
  if (guide) body.response_format = RESPONSE_FORMATS[guide.kind](guide.value);
  return { path: messages ? "v1/chat/completions" : "v1/completions", body };
}

// The same request, with what the page needs to draw it.
export function watchedRequest(job) {
  const { path, body } = request(job);
  const rivals = job.messages ? { logprobs: true, top_logprobs: RIVALS } : { logprobs: RIVALS };
  const tree = body.use_beam_search ? { return_beam_tree: true } : {};
  return { path, body: { ...rivals, ...tree, ...body, stream: true } };
}

// One choice of a chunk, in one shape for both routes.
export function readChoice(choice) {
  const { content, tokens = [], token_logprobs, top_tokens } = choice.logprobs ?? {};
  const ids = choice.token_ids ?? [];
  const records =
    content?.map((record) => ({ ...record, rivals: record.top_logprobs })) ??
    tokens.map((token, i) => ({
      token,
      id: ids[i - (tokens.length - ids.length)], // An echoed prompt comes first, without ids.
      logprob: token_logprobs[i],
      rivals: top_tokens[i] ?? [],
    }));
  return {
    index: choice.index,
    text: choice.text ?? choice.delta?.content ?? "",
    reasoning: choice.delta?.reasoning_content ?? "",
    ids,
    records,
    finishReason: choice.finish_reason,
    beamScore: choice.beam_score,
  };
}

export function pythonClient({ body }, { baseUrl, keyVariable }) {
  const isChat = "messages" in body;
  const isNamed = ([name]) =>
    CLIENT_FIELDS.includes(name) || (isChat && name === "response_format");
  const fields = Object.entries(body).filter(isNamed);
  const extras = Object.entries(body).filter((field) => !isNamed(field));
  if (extras.length > 0) fields.push(["extra_body", Object.fromEntries(extras)]);
  const key = keyVariable ? `os.environ[${python(keyVariable)}]` : '"none"';
  return [
    ...(keyVariable ? ["import os"] : []),
    "from openai import OpenAI",
    "",
    `client = OpenAI(base_url=${python(`${baseUrl}v1`)}, api_key=${key})`,
    `reply = client.${isChat ? "chat." : ""}completions.create(`,
    ...fields.map(([name, value]) => `    ${name}=${python(value, "    ")},`),
    ")",
    "for choice in reply.choices:",
    `    print(choice.${isChat ? "message.content" : "text"})`,
  ].join("\n");
}
