#include "engine/checkpoint_plan.h"

#include <algorithm>

namespace tokendraw::engine {
namespace {

// Fewer tokens are prefilled again about as fast as a pass is split in two.
constexpr std::size_t kShortestCheckpoint = 16;

// One that is only a guess must be this far from the others.
constexpr std::size_t kCheckpointGap = 48;

// The most that a chat template puts after the last message, to open the answer.
constexpr std::size_t kLongestOpening = 32;

// A chat whose answers come back unchanged needs its checkpoints only to answer a turn again.
constexpr std::size_t kUnchangedChatStride = 256;

// What a template may rewrite if no EOS id ends its messages.
constexpr std::size_t kUsualOpening = 8;

// Near a prompt's end, further back, and in an answer. Prefill's chunks often end at these anyway.
constexpr std::size_t kNearStride = 512;
constexpr std::size_t kFarStride = 4096;
constexpr std::size_t kAnswerStride = 1024;

std::size_t next_multiple(std::size_t length, std::size_t stride) {
  return (length + stride - 1) / stride * stride;
}

// The length up to and with the last EOS id, or 0.
std::size_t last_message_end(std::span<const TokenId> tokens, const ReuseRule& rule) {
  const auto is_eos = [&](TokenId token) { return rule.is_eos(token); };
  return tokens.rend() - std::find_if(tokens.rbegin(), tokens.rend(), is_eos);
}

// If the prompt goes on from the end of an answer, the end of the message before that, or else 0.
std::size_t message_before_answer(std::span<const TokenId> prompt, std::size_t resumed,
                                  const ReuseRule& rule) {
  const auto is_eos = [&](TokenId token) { return rule.is_eos(token); };
  if (resumed == 0 || resumed + 2 > prompt.size() || is_eos(prompt[resumed - 1])) return 0;
  // The last token of an answer that was cut off was never run.
  if (std::ranges::none_of(prompt.subspan(resumed, 2), is_eos)) return 0;
  return last_message_end(prompt.first(resumed), rule);
}

}  // namespace

CheckpointPlan::CheckpointPlan(std::span<const TokenId> prompt, const Start& start,
                               const ReuseRule& rule)
    : first_in_answer_(next_multiple(prompt.size() + kNearStride, kAnswerStride)) {
  const auto boundary = [&](std::size_t length) {
    return rule.reusable(prompt.first(std::min(length, prompt.size())), {});
  };
  const std::size_t resumed = std::max(boundary(start.resumed), start.contested);
  const std::size_t least = std::max({resumed, start.contested + 1, kShortestCheckpoint});
  const auto add = [&](std::size_t length) {
    if (length >= least) in_prompt_.push_back(length);
  };
  const auto add_if_apart = [&](std::size_t length) {
    const auto is_near = [&](std::size_t other) {
      return length < other + kCheckpointGap && other < length + kCheckpointGap;
    };
    if (!is_near(resumed) && std::ranges::none_of(in_prompt_, is_near)) add(length);
  };
  const auto is_eos = [&](TokenId token) { return rule.is_eos(token); };

  // The same prompt may come again, and then needs the logits of its last token.
  const std::size_t last_message = last_message_end(prompt.first(prompt.size() - 1), rule);
  if (last_message > 0 && last_message + kLongestOpening >= prompt.size()) {
    const std::size_t turn_before = message_before_answer(prompt, start.resumed, rule);
    if (turn_before == 0 ||
        turn_before / kUnchangedChatStride < last_message / kUnchangedChatStride) {
      add(last_message);
    }
  } else {
    add(boundary(prompt.size() - std::min(prompt.size(), kUsualOpening)));
    add(prompt.size());
  }
  // Another question about the same picture is likely, and its tiles are costly.
  const auto last_tile = std::find_if(prompt.rbegin(), prompt.rend(), is_image_token);
  if (last_tile != prompt.rend()) add(prompt.rend() - last_tile + 1);
  add_if_apart(boundary(start.matched));
  if (last_message > 0) add_if_apart(std::ranges::find_if(prompt, is_eos) - prompt.begin() + 1);
  for (std::size_t length = kNearStride; length < prompt.size(); length += kNearStride) {
    if (length % kFarStride == 0 || length + 2 * kNearStride >= prompt.size()) add_if_apart(length);
  }
  std::ranges::sort(in_prompt_);
}

std::size_t CheckpointPlan::next(std::size_t length) const {
  const auto planned = std::ranges::lower_bound(in_prompt_, length);
  if (planned != in_prompt_.end()) return *planned;
  return std::max(first_in_answer_, next_multiple(length, kAnswerStride));
}

}  // namespace tokendraw::engine
