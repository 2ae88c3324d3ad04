#include "engine/draft_model.h"

#include <algorithm>
#include <stdexcept>
#include <string>
#include <utility>

namespace tokendraw::engine {

void check_draft_vocabulary(const Tokenizer& target, const Tokenizer& draft) {
  const std::string problem = "draft_model: its vocabulary differs from the target's: ";
  const std::size_t size = target.info().size;
  if (draft.info().size != size) {
    throw std::invalid_argument(problem + std::to_string(draft.info().size) + " tokens, not " +
                                std::to_string(size));
  }
  for (TokenId id = 0; std::cmp_less(id, size); ++id) {
    if (draft.piece(id) == target.piece(id)) continue;
    throw std::invalid_argument(problem + "token " + std::to_string(id) + " has another text");
  }
}

std::size_t DraftModel::backlog(const Run& run, const Lane& lane) const {
  const std::size_t read =
      lane.draft_slot ? lane.draft_slot.length() : cache_.find(run.lookup(lane)).length;
  return lane.tokens.size() - std::min(read, lane.tokens.size() - 1);
}

// Leaves the lane's slot with a proper prefix of its tokens, and room for the rest and a draft.
bool DraftModel::seat(const Run& run, Lane& lane, std::size_t count) {
  const auto prefix = std::span(lane.tokens).first(lane.tokens.size() - 1);
  const std::size_t length = prefix.size() + count;
  if (length > cache_.limits().max_seq_len) return false;
  if (!lane.draft_slot) {
    const Cache::Match match = cache_.find(run.lookup(lane));
    if (!cache_.has_slot() || promised_ + length - match.held > cache_.room()) return false;
    lane.draft_slot = cache_.acquire(run.lookup(lane), match);
    lane.draft_agreed = lane.draft_slot.length();
  }
  const std::span<const TokenId> cached = lane.draft_slot.tokens();
  std::size_t& agreed = lane.draft_agreed;
  agreed = std::min(agreed, prefix.size());
  while (agreed < std::min(cached.size(), prefix.size()) && cached[agreed] == prefix[agreed]) {
    ++agreed;
  }
  lane.draft_slot.shorten(agreed);
  if (promised_ + length - agreed > cache_.room()) return false;
  promised_ += length - agreed;
  return true;
}

void DraftModel::feed(TokenId token, const Lane& lane, std::size_t position, bool wants_logits) {
  batch_.push_back({.token = token,
                    .position = static_cast<std::int32_t>(position),
                    .sequence = lane.draft_slot.id(),
                    .wants_logits = wants_logits});
}

void DraftModel::ask(Run& run, std::size_t index, std::size_t count) {
  Lane& lane = run.lanes()[index];
  if (!seat(run, lane, count)) return lane.draft_slot.keep_for_reuse();
  // A long prompt takes several steps to catch up with, and gets no draft until then.
  const std::size_t first = lane.draft_slot.length();
  const std::size_t end =
      std::min(lane.tokens.size(), first + cache_.limits().max_batch_tokens - batch_.size());
  const auto unread = std::span(lane.tokens).subspan(first, end - first);
  const auto is_padding = [&](TokenId id) {
    return std::cmp_less_equal(cache_.limits().vocab_size, id);
  };
  if (std::ranges::any_of(unread, is_padding)) return;
  if (end == lane.tokens.size()) wishes_.push_back({&lane, run.state(index)->fork(), count});
  for (std::size_t position = first; position < end; ++position) {
    feed(lane.tokens[position], lane, position, position + 1 == lane.tokens.size());
  }
}

std::vector<std::size_t> DraftModel::draft(Sampler& sampler, EngineStats& stats) {
  std::vector<std::size_t> passes;
  try {
    while (!batch_.empty()) {
      passes.push_back(batch_.size());
      draw(sampler, stats);
    }
  } catch (...) {
    // The drafts so far stand, and a fault that matters shows in the target's draw.
    batch_.clear();
  }
  wishes_.clear();
  promised_ = 0;
  return passes;
}

// Runs the batch, adds a token to each draft, and makes the next batch.
void DraftModel::draw(Sampler& sampler, EngineStats& stats) {
  std::optional<LogitsView> logits;
  {
    const Stopwatch watch(stats.forward_seconds);
    logits = cache_.forward(batch_);
  }
  batch_.clear();
  if (!logits || wishes_.empty()) return;

  // The two models may pad their rows differently.
  logits->vocab_size = std::min(logits->vocab_size, wishes_.front().state.vocab_size());
  std::vector<RowParams> rows;
  rows.reserve(wishes_.size());
  for (Wish& wish : wishes_) {
    RowEdits& edits = rows.emplace_back(wish.state.next_row()).edits;
    edits.bias = edits.bias.first(std::min(edits.bias.size(), logits->vocab_size));
    std::span<const std::uint32_t>& seen = edits.penalties.mask;
    seen = seen.first(std::min(seen.size(), mask_words(logits->vocab_size)));
  }
  std::vector<RowResult> results(rows.size());
  {
    const Stopwatch watch(stats.sampler_seconds);
    sampler.sample(*logits, rows, results);
  }

  std::vector<Wish> asked = std::exchange(wishes_, {});
  for (std::size_t i = 0; i < asked.size(); ++i) {
    if (results[i].status != RowStatus::ok) continue;
    Wish& wish = asked[i];
    const TokenId token = results[i].token;
    Lane& lane = *wish.lane;
    lane.draft.push_back(token);
    if (lane.draft.size() == wish.count || wish.state.accept(token) != Ending::none) continue;
    feed(token, lane, lane.draft_slot.length(), true);
    wishes_.push_back(std::move(wish));
  }
}

}  // namespace tokendraw::engine
