#include "outputs.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

namespace tokendraw::python {
namespace {

nb::list to_python(const std::vector<LogprobRecord>& records) {
  nb::list converted;
  for (const LogprobRecord& record : records) {
    nb::list top;
    for (const TokenLogprob& entry : record.top)
      top.append(nb::make_tuple(entry.token, entry.logprob));
    converted.append(
        nb::make_tuple(record.token, record.logprob, record.rank, top, record.named_count));
  }
  return converted;
}

nb::dict to_python(SequenceOutput& sequence, const ChatReply& reply, std::size_t vocab_size) {
  nb::dict converted;
  converted["index"] = sequence.index;
  converted["text"] = reply.content;
  converted["reasoning_content"] = reply.reasoning_content;
  nb::list calls;
  for (const ToolCallDelta& call : reply.tool_calls)
    calls.append(nb::make_tuple(call.index, call.id, call.name, call.arguments));
  converted["tool_calls"] = calls;
  converted["token_ids"] = sequence.token_ids;
  converted["logprobs"] = to_python(sequence.logprobs);
  if (!sequence.generation_logits.empty()) {
    converted["generation_logits"] = to_numpy(std::move(sequence.generation_logits), vocab_size);
  }
  if (!sequence.finish_reason) return converted;
  converted["finish_reason"] = to_string(*reply.finish_reason);
  converted["stop_reason"] = sequence.stop_reason;
  converted["cumulative_logprob"] = sequence.cumulative_logprob;
  converted["beam_score"] = sequence.beam_score;
  return converted;
}

}  // namespace

nb::object to_numpy(std::vector<float> values, std::size_t width) {
  auto* owned = new std::vector<float>(std::move(values));
  const nb::capsule owner(
      owned, [](void* held) noexcept { delete static_cast<std::vector<float>*>(held); });
  const std::size_t shape[] = {width == 0 ? owned->size() : owned->size() / width, width};
  return nb::ndarray<nb::numpy, float>(owned->data(), width == 0 ? 1 : 2, shape, owner).cast();
}

nb::dict to_python(Output chunk, std::size_t vocab_size, ReplyReader& reader) {
  nb::dict converted;
  converted["strategy"] = to_string(chunk.strategy);
  converted["seed"] = chunk.seed;
  converted["prompt_token_ids"] = chunk.prompt_token_ids;
  if (chunk.taken_back_token) converted["taken_back_token"] = *chunk.taken_back_token;
  converted["prompt_logprobs"] = to_python(chunk.prompt_logprobs);
  if (!chunk.context_logits.empty())
    converted["context_logits"] = to_numpy(std::move(chunk.context_logits), vocab_size);
  nb::list sequences;
  for (SequenceOutput& sequence : chunk.outputs)
    sequences.append(to_python(sequence, reader.read(sequence), vocab_size));
  converted["outputs"] = sequences;
  const Usage& usage = chunk.usage;
  converted["usage"] =
      nb::make_tuple(usage.prompt_tokens, usage.cached_prompt_tokens, usage.completion_tokens,
                     usage.drafted_tokens, usage.accepted_tokens, usage.reasoning_tokens);
  if (!chunk.warnings.empty()) converted["warnings"] = chunk.warnings;
  converted["finished"] = chunk.finished;
  if (chunk.failure) {
    const std::string& message = chunk.failure->message;
    converted["failure"] =
        nb::make_tuple(!chunk.failure->field.empty(), nb::bytes(message.data(), message.size()));
  }
  return converted;
}

}  // namespace tokendraw::python
