// The OpenAI protocol, for a job as in job.js.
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
const CLIENT_CHAT_FIELDS = [
  "response_format",
  "tools",
  "tool_choice",
  "reasoning_effort",
  "prediction",
];

export function request({ model, messages, prompt, params, chat, guide, prediction }) {
  const input = messages ? { messages } : { prompt };
  // The input comes first in a snippet, and no other field may stand in for what the page shows.
  const body = Object.assign({ ...(model && { model }), ...input, ...chat, ...params }, input);
  if (prediction) body.prediction = { type: "content", content: prediction };
  if (guide) body.response_format = RESPONSE_FORMATS[guide.kind](guide.value);
  return { path: messages ? "v1/chat/completions" : "v1/completions", body };
}

// The same request, with what the page needs to draw it.
export function watchedRequest(job) {
  const { path, body } = request(job);
  const rivals = job.messages ? { logprobs: true, top_logprobs: RIVALS } : { logprobs: RIVALS };
  const tree = body.use_beam_search ? { return_beam_tree: true } : {};
  return {
    path,
    body: { ...rivals, ...tree, return_draft_token_ids: true, ...body, stream: true },
  };
}

// One choice of a chunk, in one shape for both routes.
export function readChoice(choice) {
  const { content, tokens = [], token_logprobs, top_tokens } = choice.logprobs ?? {};
  const ids = choice.token_ids ?? [];
  const rival = ({ id, token, logprob, kept }) => ({ id, token, logprob, kept });
  const records =
    content?.map(({ token, logprob, top_logprobs }) => ({
      token,
      logprob,
      rivals: top_logprobs.map(rival),
    })) ??
    tokens.map((token, i) => ({ token, logprob: token_logprobs[i], rivals: top_tokens[i] ?? [] }));
  const echoed = records.length - ids.length; // An echoed prompt comes first, without ids.
  return {
    index: choice.index,
    text: choice.text ?? choice.delta?.content ?? "",
    reasoning: choice.delta?.reasoning_content ?? "",
    reasoningTokens: choice.reasoning_tokens ?? 0,
    calls: choice.delta?.tool_calls ?? [],
    tokens: records.map((record, i) => ({
      ...record,
      id: ids[i - echoed],
      draft: choice.draft_token_ids?.[i - echoed],
    })),
    finishReason: choice.finish_reason,
    beamScore: choice.beam_score,
  };
}

export function pythonClient({ body }, { baseUrl, keyVariable }) {
  const isChat = "messages" in body;
  const isNamed = ([name]) =>
    CLIENT_FIELDS.includes(name) || (isChat && CLIENT_CHAT_FIELDS.includes(name));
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
    `    print(choice.${body.tools ? "message" : isChat ? "message.content" : "text"})`,
  ].join("\n");
}
