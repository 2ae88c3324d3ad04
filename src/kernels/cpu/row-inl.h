// A row as it is after its edits, seen through the maxima of its blocks.

#if defined(TOKENDRAW_CPU_ROW_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_CPU_ROW_INL_H
#undef TOKENDRAW_CPU_ROW_INL_H
#else
#define TOKENDRAW_CPU_ROW_INL_H
#endif

#include <bit>
#include <ranges>
#include <utility>

#include "kernels/band_math.h"
#include "kernels/cpu/row_kernel.h"
#include "kernels/cpu/scan-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::kernels::HWY_NAMESPACE {

// Calls `visit(place)` for each bit that is set among the first 128 of `words`. It is one loop
// and not one for each word, because the end of every loop is a mispredicted branch.
template <typename Visit>
HWY_INLINE void for_each_set_bit(std::span<const std::uint32_t> words, Visit visit) {
  const auto word = [&](std::size_t i) -> std::uint64_t { return i < words.size() ? words[i] : 0; };
  std::uint64_t low = word(0) | word(1) << 32;
  std::uint64_t high = word(2) | word(3) << 32;
  while ((low | high) != 0) {
    const std::uint64_t is_high = low == 0;
    visit(std::countr_zero(low | (high & -is_high)) + 64 * is_high);
    high &= high - is_high;
    low &= low - 1;
  }
}

HWY_INLINE Mask in_band(Vector logits, Band band) {
  return hn::And(hn::Ge(logits, splat(band.floor)), hn::Le(logits, splat(band.ceiling)));
}

// Nothing is copied up front: a block gets its mask and edits when it is opened.
class Row {
 public:
  Row(const RawRow& raw, const RowEdits& edits, RowIndex& index, std::optional<Shift> shift = {})
      : raw_(raw),
        edits_(edits),
        index_(index),
        shift_(shift),
        maxima_(index.maxima.data()),
        blocks_(block_count(raw.size)),
        whole_blocks_(raw.size / kBlockSize),
        is_plain_(raw.dtype == DType::float32 && edits.mask.empty() && edits.bias.empty() &&
                  !shift) {}

  // Reads the row. Nothing else may be called unless this returns ok.
  RowStatus scan() {
    const bool has_edits = !edits_.tokens.empty() || has_penalties();
    if (has_edits) std::fill_n(index_.is_stale.data(), blocks_ + lanes(), 0.0f);
    if (!scan_raw()) return RowStatus::not_finite;
    if (shift_) std::transform(maxima_, maxima_ + blocks_, maxima_, *shift_);
    hn::StoreU(splat(-kInfinity), kFloats, maxima_ + blocks_);
    if (has_edits) {
      const bool is_linked =
          with_dtype(raw_.dtype, [&](auto type) HWY_ATTR { return link_edits<type>(); });
      if (!is_linked || !index_penalties()) return RowStatus::bad_params;
    }
    if (!edits_.bias.empty()) {
      if (!rescan(std::views::iota(std::size_t{0}, blocks_))) return RowStatus::not_finite;
    } else if (has_edits && !rescan(list_blocks(index_.is_stale.data(), 1))) {
      return RowStatus::not_finite;
    }
    max_ = max_of(maxima_, blocks_);
    return max_ == -kInfinity ? RowStatus::nothing_left : RowStatus::ok;
  }

  // From here on, logits outside `band` read as -infinity. It must hold a token that is left.
  void keep(Band band) {
    if (band.floor == kNoFloor && band.ceiling >= max_) return;
    const Band old = band_.value_or(Band{});
    band_ = {std::max(old.floor, band.floor), std::min(old.ceiling, band.ceiling)};
    is_plain_ = false;
    for (std::size_t i = 0; i < blocks_; i += lanes()) {
      const Vector some = load(maxima_ + i);
      hn::Store(hn::IfThenElse(hn::Ge(some, splat(band.floor)), some, splat(-kInfinity)), kFloats,
                maxima_ + i);
    }
    if (band.ceiling >= max_) return;
    rescan(blocks_reaching(just_above(band.ceiling)));
    max_ = max_of(maxima_, blocks_);
  }
  bool is_narrowed() const { return band_.has_value(); }

  std::size_t size() const { return raw_.size; }
  std::size_t blocks() const { return blocks_; }
  const float* maxima() const { return maxima_; }  // Padded with -infinity.
  float max() const { return max_; }

  // A block's 128 logits, padded with -infinity. They stay valid until the next one is opened.
  HWY_INLINE const float* open(std::size_t block) {
    if (is_plain_ && block < whole_blocks_ && first_edit(block) < 0 && !has_penalties(block)) {
      return static_cast<const float*>(raw_.data) + block * kBlockSize;
    }
    return assemble(block);
  }

  // The blocks whose entry in `per_block` reaches `floor`, valid until the next such list.
  std::span<const std::int32_t> list_blocks(const float* per_block, float floor) {
    return list_at_least(per_block, blocks_, floor, index_.listed_blocks.data());
  }
  std::span<const std::int32_t> blocks_reaching(float floor) { return list_blocks(maxima_, floor); }

  float logit(TokenId token) { return open(token / kBlockSize)[token % kBlockSize]; }

  // The lowest id that has the maximum.
  TokenId argmax() {
    const std::size_t block = find(maxima_, max_);
    return static_cast<TokenId>(block * kBlockSize + find(open(block), max_));
  }

 private:
  // The maxima under the mask alone.
  bool scan_raw() {
    const std::uint32_t* mask = edits_.mask.data();
    bool is_finite = with_dtype(raw_.dtype, [&](auto type) HWY_ATTR {
      const auto scan = [&](auto... penalties) HWY_ATTR {
        return edits_.mask.empty() ? scan_blocks<decltype(type)::value, false>(
                                         raw_.data, mask, whole_blocks_, maxima_, penalties...)
                                   : scan_blocks<decltype(type)::value, true>(
                                         raw_.data, mask, whole_blocks_, maxima_, penalties...);
      };
      return has_penalties() ? scan(edits_.penalties.mask.data(), index_.is_stale.data()) : scan();
    });
    if (has_penalties() && whole_blocks_ < blocks_) index_.is_stale.data()[whole_blocks_] = 1;
    float max = -kInfinity;
    for (std::size_t token = whole_blocks_ * kBlockSize; token < raw_.size; ++token) {
      const float logit = read_logit(raw_.data, raw_.dtype, token);
      is_finite &= logit < kInfinity;
      if (allows(token)) max = std::max(max, logit);
    }
    maxima_[whole_blocks_] = max;
    return is_finite;
  }

  template <typename Blocks>
  bool rescan(const Blocks& blocks) {
    BlockScan scan;
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      if (i + kBlocksAhead < blocks.size()) {
        prefetch_block(raw_.data, raw_.dtype, blocks[i + kBlocksAhead]);
      }
      const std::size_t block = blocks[i];
      maxima_[block] = scan.max<DType::float32, false>(open(block), nullptr, 0);
    }
    return scan.is_finite();
  }

  // Chains each block's edits in order, and marks the blocks whose maximum they may change. One
  // that only lowers matters only on the token that holds the maximum.
  template <DType kType>
  bool link_edits() {
    const std::span<const TokenEdit> edits = edits_.tokens;
    if (edits.empty()) return true;
    const RawRow raw = raw_;
    const Shift shift = shift_.value_or(Shift{});
    std::int32_t* first = index_.first_edit.data();
    std::int32_t* next = index_.next_edit.data();
    float* is_stale = index_.is_stale.data();
    std::fill_n(first, blocks_, -1);
    // No branch here depends on a logit, so the scattered reads overlap.
    for (auto i = static_cast<std::int32_t>(edits.size()); i-- > 0;) {
      const TokenEdit edit = edits[i];
      if (!is_valid(edit, raw.size)) return false;
      const std::size_t block = static_cast<std::uint32_t>(edit.token) / kBlockSize;
      next[i] = std::exchange(first[block], i);
      const bool may_raise = (edit.offset > 0) | (edit.repetition < 1);
      const bool holds_max = shift(read_logit(raw.data, kType, edit.token)) >= maxima_[block];
      is_stale[block] += static_cast<float>(may_raise | holds_max);
    }
    return true;
  }

  // Finds where each block's offsets start. Returns whether there is one for each token.
  bool index_penalties() {
    if (!has_penalties()) return true;
    const std::span<const std::uint32_t> words = edits_.penalties.mask;
    std::uint32_t* first = index_.first_penalty.data();
    std::uint32_t count = 0;
    for (std::size_t block = 0; block < whole_blocks_; ++block) {
      first[block] = count;
      std::uint64_t halves[2];
      std::memcpy(halves, &words[block * kBlockWords], sizeof halves);
      count += hwy::PopCount(halves[0]) + hwy::PopCount(halves[1]);
    }
    first[whole_blocks_] = count;
    for (const std::uint32_t word : words.subspan(whole_blocks_ * kBlockWords))
      count += hwy::PopCount(word);
    first[blocks_] = count;
    return count == edits_.penalties.offsets.size();
  }

  HWY_NOINLINE const float* assemble(std::size_t block) {
    const std::size_t start = block * kBlockSize;
    if (is_plain_ && block < whole_blocks_) {
      const float* logits = static_cast<const float*>(raw_.data) + start;
      HWY_UNROLL(16)
      for (std::size_t i = 0; i < kBlockSize; i += lanes()) {
        hn::Store(load(logits + i), kFloats, buffer_ + i);
      }
    } else if (block < whole_blocks_) {
      with_dtype(raw_.dtype, [&](auto type) HWY_ATTR { assemble_whole<type>(start); });
    } else {
      assemble_tail(start);
    }
    for (std::int32_t i = first_edit(block); i >= 0; i = index_.next_edit.data()[i]) {
      const std::size_t place = edits_.tokens[i].token - start;
      buffer_[place] = apply_edit(edits_.tokens[i], buffer_[place]);
    }
    if (has_penalties(block)) {
      const Penalties penalties = edits_.penalties;
      const float* offset = &penalties.offsets[index_.first_penalty.data()[block]];
      for_each_set_bit(
          penalties.mask.subspan(block * kBlockWords), [&](std::size_t place) HWY_ATTR {
            buffer_[place] = apply_penalty(penalties.repetition, *offset++, buffer_[place]);
          });
    }
    if (band_) cut_to(*band_);
    return buffer_;
  }

  HWY_INLINE void cut_to(Band band) {
    for (std::size_t i = 0; i < kBlockSize; i += lanes()) {
      const Vector some = load(buffer_ + i);
      hn::Store(hn::IfThenElse(in_band(some, band), some, splat(-kInfinity)), kFloats, buffer_ + i);
    }
  }

  template <DType kType>
  HWY_INLINE void assemble_whole(std::size_t start) {
    // Copied, because the stores below might alias the members.
    const void* data = raw_.data;
    const RowEdits edits = edits_;
    const std::optional<Shift> shift = shift_;
    for (std::size_t i = 0; i < kBlockSize; i += lanes()) {
      Vector logits = load_logits<kType>(data, start + i);
      if (shift) logits = hn::Sub(hn::Sub(logits, splat(shift->max)), splat(shift->log_total));
      if (!edits.mask.empty()) {
        logits =
            hn::IfThenElse(load_allowed(edits.mask.data(), start + i), logits, splat(-kInfinity));
      }
      if (!edits.bias.empty()) logits = hn::Add(logits, load(edits.bias.data() + start + i));
      hn::Store(logits, kFloats, buffer_ + i);
    }
  }

  void assemble_tail(std::size_t start) {
    std::fill_n(buffer_, kBlockSize, -kInfinity);
    for (std::size_t token = start; token < raw_.size; ++token) {
      float logit = allows(token) ? read_logit(raw_.data, raw_.dtype, token) : -kInfinity;
      if (shift_) logit = (*shift_)(logit);
      buffer_[token - start] = edits_.bias.empty() ? logit : logit + edits_.bias[token];
    }
  }

  bool allows(std::size_t token) const {
    return edits_.mask.empty() || is_allowed(edits_.mask.data(), token);
  }

  bool has_penalties() const { return !edits_.penalties.mask.empty(); }

  bool has_penalties(std::size_t block) const {
    const std::uint32_t* first = index_.first_penalty.data();
    return has_penalties() && first[block] != first[block + 1];
  }

  std::int32_t first_edit(std::size_t block) const {
    return edits_.tokens.empty() ? -1 : index_.first_edit.data()[block];
  }

  static constexpr std::size_t kBlockWords = mask_words(kBlockSize);

  alignas(64) float buffer_[kBlockSize];
  RawRow raw_;
  RowEdits edits_;
  RowIndex& index_;
  std::optional<Shift> shift_;
  std::optional<Band> band_;
  float* maxima_;
  std::size_t blocks_;
  std::size_t whole_blocks_;
  bool is_plain_;  // Whether a block without edits can be read where it lies.
  float max_ = 0;
};

}  // namespace tokendraw::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
