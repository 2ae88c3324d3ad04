#include "engine/draft_model.h"

#include <algorithm>
#include <stdexcept>
#include <string>
#include <utility>

#include "engine/prefetched_guide.h"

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

// A draft model reads no images, so it sees only the text around them.
Lookup DraftModel::lookup_text(const ActiveRequest& request, const ActiveSequence& sequence) const {
  Lookup whole = request.lookup(sequence);
  if (request.prepared().images.empty()) return whole;
  text_ = without_images(sequence.tokens);
  return {text_, text_.size() - 1, request.prepared().text_prompt().size(), whole.salt};
}

std::size_t DraftModel::backlog(const ActiveRequest& request,
                                const ActiveSequence& sequence) const {
  const Lookup text = lookup_text(request, sequence);
  const std::size_t read =
      sequence.draft_kv ? sequence.draft_kv.length() : cache_.find(text).length;
  return text.tokens.size() - std::min(read, text.tokens.size() - 1);
}

// Leaves `draft_kv` with a proper prefix of its tokens, and room for the rest and a draft.
bool DraftModel::allocate_cache(const Lookup& text, ActiveSequence& sequence, std::size_t count) {
  const auto prefix = text.tokens.first(text.tokens.size() - 1);
  const std::size_t length = prefix.size() + count;
  if (length > cache_.limits().max_seq_len) return false;
  if (!sequence.draft_kv) {
    const KvCache::Match match = cache_.find(text);
    if (!cache_.has_free_sequence() || reserved_ + length - match.held > cache_.room())
      return false;
    sequence.draft_kv = cache_.acquire(text, match);
    sequence.draft_agreed = sequence.draft_kv.length();
  }
  const std::span<const TokenId> cached = sequence.draft_kv.tokens();
  std::size_t& agreed = sequence.draft_agreed;
  agreed = std::min(agreed, prefix.size());
  while (agreed < std::min(cached.size(), prefix.size()) && cached[agreed] == prefix[agreed]) {
    ++agreed;
  }
  sequence.draft_kv.shorten(agreed);
  agreed = sequence.draft_kv.length();
  if (reserved_ + length - agreed > cache_.room()) return false;
  reserved_ += length - agreed;
  return true;
}

void DraftModel::feed(TokenId token, const ActiveSequence& sequence, std::size_t position,
                      bool wants_logits) {
  batch_.push_back({.token = token,
                    .position = static_cast<std::int32_t>(position),
                    .sequence = sequence.draft_kv.id(),
                    .wants_logits = wants_logits});
}

void DraftModel::ask(ActiveRequest& request, std::size_t index, std::size_t count) {
  ActiveSequence& sequence = request.sequences()[index];
  const Lookup text = lookup_text(request, sequence);
  if (!allocate_cache(text, sequence, count)) return sequence.draft_kv.keep_for_reuse();
  // Its drafts take several passes, in which even a sliding window may forget.
  sequence.draft_kv.mark(text.tokens.size());
  // A long prompt takes several steps to catch up with, and gets no draft until then.
  const std::size_t first = sequence.draft_kv.length();
  const std::size_t end =
      first + std::min(sequence.draft_kv.until_checkpoint(text.tokens.size() - first),
                       cache_.limits().max_batch_tokens - batch_.size());
  const auto uncomputed = text.tokens.subspan(first, end - first);
  const auto is_padding = [&](TokenId id) {
    return std::cmp_less_equal(cache_.limits().vocab_size, id);
  };
  if (std::ranges::any_of(uncomputed, is_padding)) return;
  if (end == text.tokens.size())
    drafting_.push_back({&sequence, request.state(index)->fork(), count});
  for (std::size_t position = first; position < end; ++position) {
    feed(text.tokens[position], sequence, position, position + 1 == text.tokens.size());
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
  drafting_.clear();
  reserved_ = 0;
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
  if (!logits || drafting_.empty()) return;

  // The two models may pad their rows differently.
  logits->vocab_size = std::min(logits->vocab_size, drafting_.front().state.vocab_size());
  std::vector<RowParams> rows;
  rows.reserve(drafting_.size());
  for (Drafting& drafting : drafting_) {
    if (!await_mask(drafting.state, GuideWork::draft)) {
      drafting.count = 0;
      rows.emplace_back();
      continue;
    }
    RowEdits& edits = rows.emplace_back(drafting.state.next_row()).edits;
    edits.bias = edits.bias.first(std::min(edits.bias.size(), logits->vocab_size));
    std::span<const std::uint32_t>& seen = edits.penalties.mask;
    seen = seen.first(std::min(seen.size(), mask_words(logits->vocab_size)));
  }
  std::vector<RowResult> results(rows.size());
  {
    const Stopwatch watch(stats.sampler_seconds);
    sampler.sample(*logits, rows, results);
  }

  std::vector<Drafting> asked = std::exchange(drafting_, {});
  for (std::size_t i = 0; i < asked.size(); ++i) {
    if (results[i].status != RowStatus::ok || asked[i].count == 0) continue;
    Drafting& drafting = asked[i];
    const TokenId token = results[i].token;
    ActiveSequence& sequence = *drafting.sequence;
    sequence.draft.push_back(token);
    if (sequence.draft.size() == drafting.count ||
        accept_draft(drafting.state, token) != Ending::none)
      continue;
    feed(token, sequence, sequence.draft_kv.length(), true);
    drafting_.push_back(std::move(drafting));
  }
}

}  // namespace tokendraw::engine
