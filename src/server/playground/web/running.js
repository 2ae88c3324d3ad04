// The one generation that the page runs at a time, and the streams that it is made of.
import { extend, newAnswer } from "./answer.js";
import { stream } from "./api.js";
import { MAX_NODES } from "./beams.js";
import { noteModel } from "./connection.js";
import { byId } from "./dom.js";
import { hideNotice, showError } from "./notices.js";
import * as openai from "./openai.js";
import { redraw } from "./redraw.js";

const LEAVING = new Error("The page is closing.");

let current = null;
const streaming = new WeakSet();

export const isBusy = () => current !== null;
export const isStreaming = (answer) => streaming.has(answer);
export const isStreamingInto = (turn) =>
  turn?.versions?.some(({ answers }) => answers.some(isStreaming));
export const stop = () => current?.abort();

// The browser is about to break the connection, which is neither a failure nor the user's stop.
for (const event of ["beforeunload", "pagehide"])
  addEventListener(event, () => current?.abort(LEAVING));

// Runs `work(signal)` in place of what is running.
export async function runAlone(work) {
  stop();
  const attempt = (current = new AbortController());
  showError(null);
  hideNotice();
  byId("status").textContent = "Generating…";
  redraw();
  const start = performance.now();
  let error = null;
  try {
    await work(attempt.signal);
  } catch (thrown) {
    if (!attempt.signal.aborted) showError((error = thrown));
  }
  const seconds = ((performance.now() - start) / 1000).toFixed(1);
  const status = attempt.signal.aborted ? "Stopped" : error ? "" : `Done in ${seconds} s`;
  attempt.abort(); // After a fault of our own, the server would still be generating.
  if (current === attempt) {
    current = null;
    byId("status").textContent = status;
    redraw();
  }
}

// Streams a job's choices into `first` and further answers like it. `onChunk` gets them all.
export async function streamInto(first, job, signal, onChunk) {
  const { path, body } = openai.watchedRequest(job);
  const answers = [first];
  let beamNodes = 0;
  streaming.add(first);
  try {
    for await (const chunk of stream(path, body, signal)) {
      for (const choice of chunk.choices.map(openai.readChoice)) {
        while (answers.length <= choice.index) {
          answers.push(newAnswer({ ...first, index: answers.length }));
          streaming.add(answers.at(-1));
        }
        extend(answers[choice.index], choice);
      }
      for (const step of chunk.beam_steps ?? []) {
        if (beamNodes <= MAX_NODES) first.beamSteps.push(step);
        beamNodes += step.length;
      }
      noteModel(chunk.model);
      for (const answer of answers)
        Object.assign(answer, { model: chunk.model, strategy: chunk.strategy });
      first.warnings ??= chunk.warnings;
      onChunk(answers);
    }
  } catch (error) {
    for (const answer of answers.filter(({ finishReason }) => !finishReason)) {
      if (signal.aborted) answer.wasStopped = signal.reason !== LEAVING;
      else answer.error = error.message;
    }
    throw error;
  } finally {
    for (const answer of answers) streaming.delete(answer);
  }
}
