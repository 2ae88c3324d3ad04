// Triton's generate route, for the same job as in openai.js.
import { call } from "./api.js";

const SPELLINGS = { n: "num_return_sequences", stop: "stop_words" };
const GUIDE_TYPES = {
  json_object: "json",
  json: "json_schema",
  regex: "regex",
  grammar: "ebnf_grammar",
};
const EARLY_STOPPING = { false: 0, true: 1, never: 2 };

// Triton takes no messages, so a chat goes as the text that the model's template makes of it.
async function textInput({ messages, prompt, chat }, signal) {
  if (!messages) return { text_input: prompt };
  const { tokens } = await call("tokenize", { messages, ...chat }, signal);
  const rendered = await call("detokenize", { tokens }, signal);
  return { text_input: rendered.prompt, add_special_tokens: false };
}

export async function request(job, signal) {
  const { use_beam_search, early_stopping, ...params } = job.params;
  const body = { ...(await textInput(job, signal)), exclude_input_in_output: true };
  if (use_beam_search) {
    const width = params.best_of ?? params.n ?? 1;
    delete params.best_of;
    params.n ??= 1;
    Object.assign(body, width > 1 ? { beam_width: width } : { use_beam_search });
  }
  if (early_stopping !== undefined) {
    body.early_stopping = EARLY_STOPPING[early_stopping] ?? early_stopping;
  }
  for (const [name, value] of Object.entries(params)) {
    body[Object.hasOwn(SPELLINGS, name) ? SPELLINGS[name] : name] = value;
  }
  if (job.guide) body.guided_decoding_guide_type = GUIDE_TYPES[job.guide.kind];
  if (job.guide && job.guide.kind !== "json_object") body.guided_decoding_guide = job.guide.value;
  return { path: "v2/models/ensemble/generate", body };
}
