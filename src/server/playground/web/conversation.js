// The conversation, as a tree, so that trying something else never loses what was there.
//
//   turn      {key, versions, shown}        its key is the id of the answer that it follows,
//   version   {question, answers, chosen}     or the mode if it is the first
//   question  {text, pictures} or {results}
//
//   "chat" ─ turn ┬ version 1 ─ answer ─ turn ─ ...
//                 └ version 2 ┬ answer A ─ turn ─ ...
//                             └ answer B
//
// The thread is the path through each turn's shown version, and that version's chosen answer. The
// completions are one turn, with a version for each prompt.
import { asMessage } from "./answer.js";
import { read, write, writeSoon } from "./records.js";
import { redraw, redrawSoon } from "./redraw.js";

export const shownVersion = (turn) => turn.versions[turn.shown];
export const isFollowed = (answer) => read(answer.id) !== undefined;

function chosenAnswer(turn) {
  const { answers, chosen } = shownVersion(turn);
  return answers[chosen];
}

export function thread(mode) {
  const turns = [];
  for (let turn = read(mode); turn; turn = read(chosenAnswer(turn).id)) turns.push(turn);
  return turns;
}

export function turnsBefore(mode, turn) {
  const turns = thread(mode);
  return turns.includes(turn) ? turns.slice(0, turns.indexOf(turn)) : turns;
}

// The turn that the next question goes to. It joins the thread with its first version.
export function nextTurn(mode) {
  const last = thread(mode).at(-1);
  if (last && mode === "completion") return last;
  return { key: last ? chosenAnswer(last).id : mode, versions: [], shown: 0 };
}

// Call one of these two after changing a turn. One that has since been removed stays so.

export function save(turn) {
  if (read(turn.key) === turn) write(turn.key, turn);
  redraw();
}

export function saveSoon(turn) {
  writeSoon(turn.key);
  redrawSoon();
}

export function addVersion(turn, version) {
  turn.shown = turn.versions.push(version) - 1;
  write(turn.key, turn);
  redraw();
}

// Takes back a version that came to nothing, and shows the one at `shown` again.
export function dropVersion(turn, version, shown) {
  turn.versions = turn.versions.filter((each) => each !== version);
  turn.shown = Math.min(shown, turn.versions.length - 1);
  if (turn.versions.length === 0 && read(turn.key) === turn) write(turn.key, undefined);
  save(turn);
}

// Removes a turn and all that follows any of its answers. Returns what puts them back.
export function removeTurn(turn) {
  const removed = new Set([turn]);
  for (const { key, versions } of removed) {
    write(key, undefined);
    const answers = versions.flatMap((version) => version.answers);
    for (const answer of answers.filter(isFollowed)) removed.add(read(answer.id));
  }
  redraw();
  return () => {
    for (const each of removed) write(each.key, each);
    redraw();
  };
}

function questionMessages({ text, pictures = [], results }) {
  if (results)
    return results.map(({ id, text }) => ({ role: "tool", tool_call_id: id, content: text }));
  const images = pictures.map(({ url }) => ({ type: "image_url", image_url: { url } }));
  return [
    { role: "user", content: images.length > 0 ? [...images, { type: "text", text }] : text },
  ];
}

// The job that asks `question` after `turns`.
export function withPrompt(job, mode, turns, question) {
  if (mode === "completion") return { ...job, prompt: question.text };
  const messages = [
    ...(job.system ? [{ role: "system", content: job.system }] : []),
    ...turns.flatMap((turn) => [
      ...questionMessages(shownVersion(turn).question),
      asMessage(chosenAnswer(turn)),
    ]),
    ...questionMessages(question),
  ];
  return { ...job, messages };
}
