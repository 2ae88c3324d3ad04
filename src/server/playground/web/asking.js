// Asks a question under the settings in force: on one side, or on both with one seed.
import { newAnswer } from "./answer.js";
import {
  addVersion,
  dropVersion,
  save,
  saveSoon,
  shownVersion,
  turnsBefore,
  withPrompt,
} from "./conversation.js";
import { readJob } from "./job.js";
import { runAlone, streamInto } from "./running.js";
import { mode, settings, valuesOf } from "./settings.js";

// The page picks it, since both sides must have it before either starts.
const freshSeed = () => crypto.getRandomValues(new Uint32Array(1))[0] % 1e6;

// Each side's job, and the answer that it starts with.
function plan(turn, question) {
  const seed = readJob(valuesOf("A")).params.seed ?? freshSeed();
  return (settings.compares ? ["A", "B"] : [undefined]).map((side) => {
    const values = valuesOf(side);
    const job = withPrompt(readJob(values), mode(), turnsBefore(mode(), turn), question);
    job.params.seed = seed;
    return { job, first: newAnswer({ values, seed, side }) };
  });
}

// Adds a version to `turn`. If the question is refused, `onRefusal` gives it back to the user.
export function ask(turn, question, onRefusal = () => {}) {
  return runAlone(async (signal) => {
    const shown = turn.shown;
    const version = { question, answers: [], chosen: 0 };
    try {
      const sides = plan(turn, question);
      version.answers = sides.map(({ first }) => first);
      const onChunk = (answers) => {
        version.answers.push(...answers.filter((answer) => !version.answers.includes(answer)));
        saveSoon(turn);
      };
      const streams = sides.map(({ job, first }) => streamInto(first, job, signal, onChunk));
      addVersion(turn, version);
      const results = await Promise.allSettled(streams);
      if (!signal.aborted && !version.answers.some(({ strategy }) => strategy))
        throw results[0].reason;
    } catch (error) {
      dropVersion(turn, version, shown);
      onRefusal();
      throw error;
    }
    // The conversation goes on from a side that answered.
    if (version.answers[version.chosen].error) {
      version.chosen = Math.max(
        0,
        version.answers.findIndex(({ error }) => !error),
      );
    }
    save(turn);
  });
}

export const askAgain = (turn) => ask(turn, shownVersion(turn).question);
