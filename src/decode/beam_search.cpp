#include "tokendraw/beam_search.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <string>
#include <utility>

#include "decode/beam_candidates.h"
#include "decode/beam_tree.h"
#include "decode/rules.h"
#include "decode/token_mask.h"
#include "tokendraw/error.h"

namespace tokendraw {
namespace {

using decode::BeamTree;

// A hypothesis, by its last node.
struct Tip {
  BeamTree::Node node;
  double cumulative_logprob;
  double score;
  Ending ending;
};

// An extension that goes on to the next step.
struct Child {
  BeamNode beam;
  BeamTree::Node node;
};

void check_beam_params(const SamplingParams& params) {
  if (!params.use_beam_search.value_or(false)) {
    throw InvalidRequest("use_beam_search", "must be true for a beam search");
  }
  if (!params.max_tokens) throw InvalidRequest("max_tokens", "a beam search needs it");
}

std::vector<std::size_t> widths_of(const SamplingParams& params) {
  if (params.beam_width_array && !params.beam_width_array->empty()) {
    return {params.beam_width_array->begin(), params.beam_width_array->end()};
  }
  return {static_cast<std::size_t>(params.width())};
}

}  // namespace

class BeamSearch::Impl {
 public:
  Impl(const SamplingParams& params, std::span<const TokenId> prompt, const Vocabulary& vocabulary,
       SequenceState root, BeamHooks hooks)
      : hooks_(std::move(hooks)),
        vocab_size_(vocabulary.size),
        eos_count_(decode::eos_ids_of(params, vocabulary).size()),
        stop_id_count_(params.stop_token_ids ? params.stop_token_ids->size() : 0),
        widths_(widths_of(params)),
        finished_limit_(std::max<std::size_t>(params.width(), widths_.back())),
        result_limit_(params.n.value_or(1)),
        max_tokens_(*params.max_tokens),
        length_penalty_(params.length_penalty.value_or(0)),
        diversity_rate_(params.beam_search_diversity_rate.value_or(0)),
        early_stopping_(params.early_stopping.value_or(EarlyStopping::at_once)) {
    if (!hooks_.logits_processors.empty()) prompt_.assign(prompt.begin(), prompt.end());
    if (root.ending() != Ending::none) {
      finished_.push_back({BeamTree::kPrompt, 0, 0, root.ending()});
      return;
    }
    live_.push_back({.token = -1});
    nodes_.push_back(BeamTree::kPrompt);
    states_.push_back(std::move(root));
  }

  RowStatus step(Sampler& sampler, const LogitsView& logits, std::span<const std::size_t> rows,
                 BeamMasks masks, bool is_normalized) {
    const RowStatus status = rank(sampler, logits, rows, masks, is_normalized);
    return status == RowStatus::ok ? extend() : status;
  }

  RowStatus rank(Sampler& sampler, const LogitsView& logits, std::span<const std::size_t> rows,
                 BeamMasks masks, bool is_normalized) {
    check_shape(logits, rows, masks);
    return abandoning_on_failure([&] {
      add_beams(rows, masks, is_normalized);
      find_candidates(sampler, logits);
      candidates_.rank(live_, diversity_rate_);
      is_ranked_ = candidates_.status() == RowStatus::ok;
      return candidates_.status();
    });
  }

  std::span<const BeamNode> ranked() {
    ranked_.clear();
    if (!is_ranked_) return {};
    for (const auto& [parent, candidate] : candidates_.peek(depth_for(next_width()))) {
      ranked_.push_back(
          {parent, candidate.token, live_[parent].cumulative_logprob + candidate.score});
    }
    return ranked_;
  }

  RowStatus extend() {
    if (!std::exchange(is_ranked_, false)) throw std::logic_error("extend: call rank() first");
    return abandoning_on_failure([&] { return advance(); });
  }

  std::vector<TokenId> tokens_of(std::size_t beam) const {
    std::vector<TokenId> tokens;
    for (const BeamToken* token : tree_.path(nodes_.at(beam))) tokens.push_back(token->token);
    return tokens;
  }

  std::vector<Hypothesis> results(bool include_live) const {
    std::vector<Tip> tips = finished_;
    for (std::size_t beam = 0; include_live && beam < live_.size(); ++beam) {
      const double sum = live_[beam].cumulative_logprob;
      tips.push_back({nodes_[beam], sum, score(sum, length_), Ending::none});
    }
    std::ranges::stable_sort(tips, std::greater(), &Tip::score);
    std::vector<Hypothesis> results;
    for (const Tip& tip : std::span(tips).first(std::min(tips.size(), result_limit_))) {
      results.push_back({{}, tip.cumulative_logprob, tip.score, tip.ending});
      for (const BeamToken* token : tree_.path(tip.node)) results.back().tokens.push_back(*token);
    }
    return results;
  }

 private:
  friend class BeamSearch;

  void check_shape(const LogitsView& logits, std::span<const std::size_t> rows,
                   BeamMasks masks) const {
    if (live_.empty()) throw std::logic_error("step: the beam search has finished");
    const auto is_short = [&](auto mask) {
      return !mask.empty() && mask.size() < mask_words(vocab_size_);
    };
    if ((!masks.empty() && masks.size() != live_.size()) || std::ranges::any_of(masks, is_short)) {
      throw std::invalid_argument("step: needs " + std::to_string(live_.size()) + " masks of " +
                                  std::to_string(mask_words(vocab_size_)) + " words, or none");
    }
    const std::size_t row_count = rows.empty() ? logits.rows : rows.size();
    if (row_count < live_.size() || logits.vocab_size != vocab_size_) {
      throw std::invalid_argument("step: needs " + std::to_string(live_.size()) + " rows of " +
                                  std::to_string(vocab_size_) + " logits, got " +
                                  std::to_string(row_count) + " of " +
                                  std::to_string(logits.vocab_size));
    }
    if (!rows.empty() && std::ranges::max(rows) >= logits.rows) {
      throw std::invalid_argument("step: row " + std::to_string(std::ranges::max(rows)) +
                                  " is outside the " + std::to_string(logits.rows) + " given");
    }
  }

  std::size_t next_width() const { return widths_[std::min(length_, widths_.size() - 1)]; }

  template <typename Work>
  RowStatus abandoning_on_failure(const Work& work) {
    try {
      const RowStatus status = work();
      if (status != RowStatus::ok) abandon();
      return status;
    } catch (...) {
      abandon();
      throw;
    }
  }

  // How many of the best candidates a step looks at.
  std::size_t depth_for(std::size_t width) const {
    return std::max<std::size_t>(2, 1 + eos_count_ + stop_id_count_) * width;
  }

  RowStatus advance() {
    const std::size_t width = next_width();
    ++length_;
    kept_.clear();
    replace_live(choose_children(width));
    kept_.insert(kept_.begin(), live_.begin(), live_.end());
    if (live_.empty() && finished_.empty()) return RowStatus::nothing_left;
    if (stops_early()) drop_live();
    tree_.grow_trunk();
    return RowStatus::ok;
  }

  // Enough that `width` are left after those that end with an EOS or stop id. A hook may end any
  // number, so with one this is as many as transformers looks at.
  std::size_t candidates_per_beam(std::size_t width) const {
    const std::size_t count =
        hooks_.on_token ? std::max<std::size_t>(2, 1 + eos_count_) * width : width + eos_count_;
    return std::min(count + stop_id_count_, vocab_size_);
  }

  void add_beams(std::span<const std::size_t> rows, BeamMasks masks, bool is_normalized) {
    candidates_.reset(live_.size(), candidates_per_beam(next_width()));
    joined_masks_.resize(masks.size());
    for (std::size_t beam = 0; beam < live_.size(); ++beam) {
      RowEdits edits = states_[beam].next_row().edits;
      if (!masks.empty()) edits.mask = decode::join(edits.mask, masks[beam], joined_masks_[beam]);
      candidates_.add_beam(edits, rows.empty() ? beam : rows[beam], is_normalized);
    }
  }

  void find_candidates(Sampler& sampler, const LogitsView& logits) {
    if (hooks_.logits_processors.empty()) return candidates_.find(sampler, logits);
    candidates_.find_processed(sampler, logits, [this](std::size_t beam, std::span<float> row) {
      const std::vector<TokenId> output = tokens_of(beam);
      for (const LogitsProcessor& process : hooks_.logits_processors) process(prompt_, output, row);
    });
  }

  // Returns the best `width` candidates that go on. As in transformers, one that ends becomes a
  // finished hypothesis only if it is among the best `width` of all.
  std::vector<Child> choose_children(std::size_t width) {
    const std::size_t depth = depth_for(width);
    std::vector<Child> children;
    for (std::size_t rank = 0; rank < depth && children.size() < width; ++rank) {
      const auto next = candidates_.next();
      if (!next) break;
      const auto& [parent, candidate] = *next;
      Ending ending = ending_after(states_[parent], candidate.token);
      if (ending != Ending::none && rank >= width) continue;

      BeamToken token{candidate.token, candidate.logprob, candidate.score, parent};
      ending = run_hook(token, ending);
      if (ending != Ending::none && rank >= width) continue;

      const Child child{{parent, token.token, live_[parent].cumulative_logprob + token.score},
                        tree_.extend(nodes_[parent], std::move(token))};
      if (ending == Ending::none) {
        children.push_back(child);
      } else {
        finish(child, ending);
      }
    }
    return children;
  }

  // If the last token allowed also exhausts the grammar, the ending is `grammar` and not `length`.
  // Only accepting it, on a fork, can tell.
  static Ending ending_after(const SequenceState& state, TokenId token) {
    const Ending ending = state.ending_after(token);
    return ending == Ending::length && state.can_exhaust_grammar() ? state.fork().accept(token)
                                                                   : ending;
  }

  Ending run_hook(BeamToken& token, Ending ending) const {
    if (!hooks_.on_token) return ending;
    const bool stops =
        hooks_.on_token({token, tree_.last_token(nodes_[token.parent]), length_, ending});
    return stops && (ending == Ending::none || ending == Ending::length) ? Ending::stop_string
                                                                         : ending;
  }

  void finish(Child child, Ending ending) {
    const double sum = child.beam.cumulative_logprob;
    const Tip tip{child.node, sum, score(sum, length_), ending};
    if (finished_.size() == finished_limit_) {
      if (tip.score <= finished_.back().score) return tree_.release(tip.node);
      tree_.release(finished_.back().node);
      finished_.pop_back();
    }
    finished_.insert(std::ranges::upper_bound(finished_, tip.score, std::greater(), &Tip::score),
                     tip);
    child.beam.finished = true;
    kept_.push_back(child.beam);
  }

  void replace_live(std::vector<Child> children) {
    // The diversity rate may have taken them out of order.
    std::ranges::stable_sort(children, std::greater(),
                             [](const Child& child) { return child.beam.cumulative_logprob; });
    std::vector<std::size_t> children_left(live_.size());
    for (const Child& child : children) ++children_left[child.beam.parent];
    // A parent's last child takes its state, and the others fork it.
    std::vector<SequenceState> parents = std::move(states_);
    drop_live();
    for (const Child& child : children) {
      SequenceState& parent = parents[child.beam.parent];
      SequenceState state =
          --children_left[child.beam.parent] == 0 ? std::move(parent) : parent.fork();
      if (const Ending ending = state.accept(child.beam.token); ending != Ending::none) {
        finish(child, ending);
        continue;
      }
      live_.push_back(child.beam);
      nodes_.push_back(child.node);
      states_.push_back(std::move(state));
    }
  }

  bool stops_early() const {
    if (live_.empty() || finished_.size() < finished_limit_) return false;
    if (early_stopping_ == EarlyStopping::at_once) return true;
    const bool hopes_for_length = early_stopping_ == EarlyStopping::never && length_penalty_ > 0;
    const double best =
        score(live_[0].cumulative_logprob, hopes_for_length ? max_tokens_ : length_);
    return best <= finished_.back().score;
  }

  // Clamped, because an extreme length penalty can make the divisor 0.
  double score(double sum, std::size_t length) const {
    if (sum == 0) return 0;
    constexpr double kLargest = std::numeric_limits<double>::max();
    return std::clamp(sum / std::pow(static_cast<double>(length), length_penalty_), -kLargest,
                      kLargest);
  }

  void drop_live() {
    for (const BeamTree::Node node : nodes_) tree_.release(node);
    live_.clear();
    nodes_.clear();
    states_.clear();
  }

  void abandon() {
    drop_live();
    finished_.clear();
    kept_.clear();
  }

  BeamHooks hooks_;
  std::vector<TokenId> prompt_;  // Only for logits processors.
  std::size_t vocab_size_;
  std::size_t eos_count_;
  std::size_t stop_id_count_;
  std::vector<std::size_t> widths_;
  std::size_t finished_limit_;
  std::size_t result_limit_;
  std::size_t max_tokens_;
  double length_penalty_;
  double diversity_rate_;
  EarlyStopping early_stopping_;

  std::size_t length_ = 0;
  BeamTree tree_;
  std::vector<BeamNode> live_;  // With nodes_ and states_, an entry for each live beam.
  std::vector<BeamTree::Node> nodes_;
  std::vector<SequenceState> states_;
  std::vector<Tip> finished_;  // Best first.
  std::vector<BeamNode> kept_;
  decode::BeamCandidates candidates_;
  bool is_ranked_ = false;
  std::vector<BeamNode> ranked_;
  std::vector<decode::TokenMask> joined_masks_;
};

BeamSearch::BeamSearch(const SamplingParams& params, std::span<const TokenId> prompt,
                       const Vocabulary& vocabulary, std::unique_ptr<Constraint> constraint,
                       BeamHooks hooks) {
  check_beam_params(params);
  SequenceState root(params, prompt, vocabulary, std::move(constraint));
  impl_ = std::make_unique<Impl>(params, prompt, vocabulary, std::move(root), std::move(hooks));
}

BeamSearch::BeamSearch(BeamSearch&&) noexcept = default;
BeamSearch& BeamSearch::operator=(BeamSearch&&) noexcept = default;
BeamSearch::~BeamSearch() = default;

RowStatus BeamSearch::step(Sampler& sampler, const LogitsView& logits,
                           std::span<const std::size_t> rows, BeamMasks masks) {
  return impl_->step(sampler, logits, rows, masks, false);
}

RowStatus BeamSearch::step_on_logprobs(const LogitsView& logprobs,
                                       std::span<const std::size_t> rows, BeamMasks masks) {
  thread_local Sampler sampler;
  return impl_->step(sampler, logprobs, rows, masks, true);
}

RowStatus BeamSearch::rank(Sampler& sampler, const LogitsView& logits,
                           std::span<const std::size_t> rows) {
  return impl_->rank(sampler, logits, rows, {}, false);
}

std::span<const BeamNode> BeamSearch::ranked() const { return impl_->ranked(); }
RowStatus BeamSearch::extend() { return impl_->extend(); }
const SequenceState& BeamSearch::state_of(std::size_t beam) const {
  return impl_->states_.at(beam);
}
bool BeamSearch::finished() const { return impl_->live_.empty(); }
std::size_t BeamSearch::length() const { return impl_->length_; }
std::size_t BeamSearch::max_width() const { return std::ranges::max(impl_->widths_); }
std::span<const BeamNode> BeamSearch::live() const { return impl_->live_; }
std::span<const BeamNode> BeamSearch::kept() const { return impl_->kept_; }
std::span<const BeamToken> BeamSearch::shared_prefix() const { return impl_->tree_.trunk(); }
std::vector<TokenId> BeamSearch::tokens_of(std::size_t beam) const {
  return impl_->tokens_of(beam);
}

std::vector<Hypothesis> BeamSearch::results(bool include_live) const {
  return impl_->results(include_live);
}

}  // namespace tokendraw
