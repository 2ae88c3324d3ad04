#include "engine/checkpoints.h"

#include <algorithm>
#include <utility>

namespace tokendraw::engine {
namespace {

// Every lookup compares the prompt with each of them.
constexpr std::size_t kMostCheckpoints = 1024;

// So that one long chat does not fill the memory with its old turns.
constexpr std::size_t kMostCheckpointsOfOneText = 12;

bool lies_on(const Checkpoint& checkpoint, std::span<const TokenId> tokens,
             const std::string& salt) {
  // Texts often start alike, so the last token is tried first.
  const std::size_t length = checkpoint.length();
  return length <= tokens.size() && checkpoint.tokens.back() == tokens[length - 1] &&
         checkpoint.salt == salt && std::ranges::equal(checkpoint.tokens, tokens.first(length));
}

}  // namespace

CheckpointPtr Checkpoints::find(std::span<const TokenId> tokens, const std::string& salt) const {
  CheckpointPtr best;
  for (const CheckpointPtr& checkpoint : checkpoints_) {
    if (best && checkpoint->length() <= best->length()) continue;
    if (lies_on(*checkpoint, tokens, salt)) best = checkpoint;
  }
  return best;
}

void Checkpoints::store(CheckpointPtr checkpoint, const Ends& ends, std::size_t max_bytes) {
  erase(checkpoint);
  if (checkpoint->bytes() <= max_bytes) {
    thin_out_before(*checkpoint, ends);
    bytes_ += checkpoint->bytes();
    checkpoints_.push_back(std::move(checkpoint));
  }
  while (bytes_ > max_bytes || checkpoints_.size() > kMostCheckpoints) {
    bytes_ -= checkpoints_.front()->bytes();
    checkpoints_.pop_front();
  }
}

void Checkpoints::touch(std::span<const TokenId> tokens, const std::string& salt,
                        const Ends& ends) {
  CheckpointPtr longest = find(tokens, salt);
  while (longest && rule_.reusable(longest->tokens, ends) < longest->length()) {
    longest = find(tokens.first(rule_.reusable(longest->tokens, ends)), salt);
  }
  if (checkpoints_.remove(longest) > 0) checkpoints_.push_back(longest);
}

std::size_t Checkpoints::contested(std::span<const TokenId> tokens, const std::string& salt) const {
  std::size_t length = 0;
  for (const CheckpointPtr& checkpoint : checkpoints_) {
    if (checkpoint->length() <= length || checkpoint->salt != salt) continue;
    length = std::max(length, rule_.contested(checkpoint->tokens, tokens));
  }
  return length;
}

void Checkpoints::erase(const CheckpointPtr& checkpoint) {
  if (checkpoints_.remove(checkpoint) > 0) bytes_ -= checkpoint->bytes();
}

// Without a checkpoint, a request that would have used it goes back to the one before. The one to
// drop is where that adds least to the prefill of a text as long as `last`. So they lie further
// apart towards the start. The first stays, as it may end a system prompt that others share.
void Checkpoints::thin_out_before(const Checkpoint& last, const Ends& ends) {
  std::vector<CheckpointPtr> earlier;
  for (const CheckpointPtr& checkpoint : checkpoints_) {
    if (lies_on(*checkpoint, last.tokens, last.salt) &&
        rule_.supersedes(last.tokens, ends, checkpoint->length())) {
      earlier.push_back(checkpoint);
    }
  }
  if (earlier.size() < kMostCheckpointsOfOneText) return;
  std::ranges::sort(earlier, {}, &Checkpoint::length);
  const auto loss = [&](std::size_t i) {
    return static_cast<double>(earlier[i]->length() - earlier[i - 1]->length()) /
           static_cast<double>(last.length() - earlier[i]->length() + 1);
  };
  std::size_t victim = 1;
  for (std::size_t i = 2; i < earlier.size(); ++i) {
    if (loss(i) < loss(victim)) victim = i;
  }
  erase(earlier[victim]);
}

}  // namespace tokendraw::engine
