// Takes an answer up again from exact tokens, under its own values and seed. The server is made to
// draw those tokens again, so a guide, reasoning or a tool call goes on from its middle.
import { idsOf, newAnswer } from "./answer.js";
import { findModel, model } from "./connection.js";
import {
  addVersion,
  save,
  saveSoon,
  shownVersion,
  turnsBefore,
  withPrompt,
} from "./conversation.js";
import { readJob } from "./job.js";
import { runAlone, streamInto } from "./running.js";

const OF_SEVERAL = ["n", "best_of", "use_beam_search", "beam_width_array"];
const OF_BEAMS = ["length_penalty", "early_stopping", "beam_search_diversity_rate"];

function jobAfter(turn, answer, tokens) {
  const { mode } = answer.values;
  const job = withPrompt(
    readJob(answer.values),
    mode,
    turnsBefore(mode, turn),
    shownVersion(turn).question,
  );
  const { params } = job;
  for (const name of [...OF_SEVERAL, ...OF_BEAMS]) delete params[name];
  // A search cannot start from given tokens, and the likeliest ones come nearest to it.
  if (["beam_search", "greedy"].includes(answer.strategy)) params.temperature = 0;
  params.seed = answer.seed;
  params.forced_token_ids = idsOf(tokens);
  if (Number(params.max_tokens) > 0)
    params.max_tokens = Number(params.max_tokens) + params.forced_token_ids.length;
  return job;
}

// `onReady` gets the new answer once it has caught up with `tokens`. Until then the old one stands.
function redo(turn, answer, tokens, onReady) {
  const job = jobAfter(turn, answer, tokens);
  return runAlone(async (signal) => {
    await findModel(signal);
    if (tokens.length > 0 && answer.model !== model) {
      throw new Error(`These tokens are ${answer.model}'s, and the server now runs ${model}.`);
    }
    let isReady = false;
    const onChunk = ([fresh]) => {
      if (isReady) return saveSoon(turn);
      if (fresh.tokens.length < tokens.length && !fresh.finishReason) return;
      isReady = true;
      fresh.tokens.slice(0, tokens.length).forEach((token, position) => {
        const { draft, picked } = tokens[position];
        Object.assign(token, { draft, picked });
      });
      onReady(fresh);
    };
    const run = () => streamInto(newAnswer(answer), job, signal, onChunk);
    try {
      await run().catch((error) => {
        if (error.field !== "max_tokens") throw error;
        delete job.params.max_tokens; // The context has less room than that.
        return run();
      });
    } catch (error) {
      if (error.field !== "forced_token_ids") throw error;
      throw new Error("The guide or a ban rules that token out, so the text cannot go on from it.");
    } finally {
      save(turn);
    }
  });
}

// A new version of the turn, with `rival` in the place of one token.
export function branch(turn, answer, position, rival, onShown) {
  const { question, answers } = shownVersion(turn);
  const tokens = [...answer.tokens.slice(0, position), { id: rival.id, picked: true }];
  return redo(turn, answer, tokens, (fresh) => {
    addVersion(turn, {
      question,
      answers: answers.with(answers.indexOf(answer), fresh),
      chosen: answers.indexOf(answer),
    });
    onShown(fresh);
  });
}

// The same answer, longer.
export function goOn(turn, answer) {
  const { answers } = shownVersion(turn);
  return redo(turn, answer, [...answer.tokens], (fresh) => {
    if (fresh.tokens.length < answer.tokens.length) {
      throw new Error("A limit now ends this answer sooner than before, so it cannot go on.");
    }
    answers[answers.indexOf(answer)] = fresh;
    save(turn);
  });
}
