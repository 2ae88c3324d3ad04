// DJL Serving's LMI, for the same job as in openai.js.
import * as openai from "./openai.js";

const SPELLINGS = { max_tokens: "max_new_tokens", stop: "stop_sequences" };

export function request(job) {
  if (job.messages) return { path: "invocations", body: openai.request(job).body };
  const { params, guide } = job;
  const parameters = params.use_beam_search ? {} : { do_sample: Number(params.temperature) !== 0 };
  for (const [name, value] of Object.entries(params)) {
    parameters[Object.hasOwn(SPELLINGS, name) ? SPELLINGS[name] : name] = value;
  }
  if (params.use_beam_search && params.best_of > 1) {
    delete parameters.use_beam_search;
    delete parameters.best_of;
    parameters.num_beams = params.best_of;
    // num_beams has defaults of its own, and the page ran with these.
    parameters.n ??= 1;
    parameters.length_penalty ??= 0;
    parameters.early_stopping ??= true;
  }
  if (guide) {
    parameters.guided_decoding = { [guide.kind]: guide.kind === "json_object" || guide.value };
  }
  return { path: "invocations", body: { inputs: job.prompt, parameters } };
}
