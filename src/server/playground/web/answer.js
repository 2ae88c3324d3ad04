// One answer, as plain data that can be stored. It keeps the model, the values and the seed that
// made it, so that it can be taken up again at any token.
//
// A token is {id, token, logprob, rivals}, with `draft` if an id was drafted for its place, and
// `picked` if the user chose it.

export function newAnswer({ values, seed, side, index = 0 }) {
  return {
    id: crypto.getRandomValues(new Uint32Array(3)).join("-"),
    ...{ values, seed, side, index },
    ...{ tokens: [], reasoningTokens: 0, text: "", reasoning: "", calls: [], beamSteps: [] },
  };
}

// Takes what openai.readChoice gives.
export function extend(answer, choice) {
  for (const token of choice.tokens) answer.tokens.push(token);
  answer.reasoningTokens += choice.reasoningTokens;
  answer.text += choice.text;
  answer.reasoning += choice.reasoning;
  for (const { index, id, function: part } of choice.calls) {
    answer.calls[index] ??= { id, name: part.name, arguments: "", result: "" };
    answer.calls[index].arguments += part.arguments ?? "";
  }
  answer.finishReason = choice.finishReason;
  answer.beamScore = choice.beamScore;
}

// The tokens of an echoed prompt have none.
export const idsOf = (tokens) => tokens.map(({ id }) => id).filter((id) => id !== undefined);

export const wasDrafted = ({ id, draft }) => id !== undefined && draft === id;

// A call that was cut off is not JSON, and the server would refuse it.
export const wholeCalls = (answer) => (answer.finishReason === "tool_calls" ? answer.calls : []);

export function asMessage(answer) {
  const calls = wholeCalls(answer).map(({ id, name, arguments: text }) => ({
    id,
    type: "function",
    function: { name, arguments: text },
  }));
  return {
    role: "assistant",
    content: answer.text,
    ...(answer.reasoning && { reasoning_content: answer.reasoning }),
    ...(calls.length > 0 && { tool_calls: calls }),
  };
}
