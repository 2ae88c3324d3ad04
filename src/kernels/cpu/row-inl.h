// A row as it is after its edits, seen through the maxima of its blocks.

#if defined(TOKENDRAW_CPU_ROW_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_CPU_ROW_INL_H
#undef TOKENDRAW_CPU_ROW_INL_H
#else
#define TOKENDRAW_CPU_ROW_INL_H
#endif

#include <ranges>
#include <utility>

#include "kernels/band_math.h"
#include "kernels/cpu/row_kernel.h"
#include "kernels/cpu/total-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::kernels::HWY_NAMESPACE {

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

  // Reads the row. Nothing else may be called unless one of the three scans returns ok.
  RowStatus scan() { return scan_raw() ? apply_edits() : RowStatus::not_finite; }

  // For a row without edits: takes total(temperature) in the same pass.
  RowStatus scan_and_sum(double temperature) {
    if (!OnlineTotal::suits(temperature)) return scan();
    OnlineTotal total(temperature);
    bool is_finite = with_dtype(raw_.dtype, [&](auto type) HWY_ATTR {
      return scan_and_sum_blocks<decltype(type)::value>(raw_.data, whole_blocks_, maxima_, total);
    });
    is_finite &= scan_tail();
    if (!is_finite || apply_edits() != RowStatus::ok) return scan();
    finish_total(total, whole_blocks_, temperature);
    return total_ ? RowStatus::ok : scan();
  }

  // Starts from what the same logits gave without edits, which saves a pass unless there is a mask.
  RowStatus scan_after(const Row& unedited) {
    if (!edits_.mask.empty()) return scan();
    std::copy_n(unedited.maxima_, blocks_, maxima_);
    return apply_edits();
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
    total_temperature_ = 0;
    if (band.ceiling >= max_) return;
    rescan(blocks_reaching(just_above(band.ceiling)));
    find_max();
  }

  std::size_t size() const { return raw_.size; }
  std::size_t blocks() const { return blocks_; }
  float max() const { return max_; }

  // Padded with -infinity. Penalties only lower logits and are not applied until a block is opened,
  // so with them these are only upper bounds.
  const float* maxima() const { return maxima_; }
  bool has_exact_maxima() const { return !has_penalties(); }

  // The softmax's denominator, unless OnlineTotal cannot give it. Its bits are the same after any
  // scan, so asking for a report cannot move top-p's edge.
  std::optional<double> total(double temperature) {
    if (!OnlineTotal::suits(temperature)) return std::nullopt;
    if (temperature != total_temperature_) finish_total(OnlineTotal(temperature), 0, temperature);
    return total_;
  }
  bool knows_total(double temperature) const { return temperature == total_temperature_; }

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
    const bool is_finite = with_dtype(raw_.dtype, [&](auto type) HWY_ATTR {
      constexpr DType kType = decltype(type)::value;
      return edits_.mask.empty()
                 ? scan_blocks<kType, false>(raw_.data, mask, whole_blocks_, maxima_)
                 : scan_blocks<kType, true>(raw_.data, mask, whole_blocks_, maxima_);
    });
    return is_finite && scan_tail();
  }

  bool scan_tail() {
    bool is_finite = true;
    float max = -kInfinity;
    for (std::size_t token = whole_blocks_ * kBlockSize; token < raw_.size; ++token) {
      const float logit = read_logit(raw_.data, raw_.dtype, token);
      is_finite &= logit < kInfinity;
      if (allows(token)) max = std::max(max, logit);
    }
    maxima_[whole_blocks_] = max;
    return is_finite;
  }

  // Brings the maxima under the mask up to date with the other edits.
  RowStatus apply_edits() {
    if (shift_) std::transform(maxima_, maxima_ + blocks_, maxima_, *shift_);
    hn::StoreU(splat(-kInfinity), kFloats, maxima_ + blocks_);
    if (!edits_.tokens.empty() &&
        !with_dtype(raw_.dtype, [&](auto type) HWY_ATTR { return link_edits<type>(); })) {
      return RowStatus::bad_params;
    }
    if (!index_penalties()) return RowStatus::bad_params;
    if (!edits_.bias.empty()) {
      if (!rescan(std::views::iota(std::size_t{0}, blocks_))) return RowStatus::not_finite;
    } else if (!edits_.tokens.empty() && !rescan(list_blocks(index_.is_stale.data(), 1))) {
      return RowStatus::not_finite;
    }
    find_max();
    return max_ == -kInfinity ? RowStatus::nothing_left : RowStatus::ok;
  }

  // Afterwards every block whose entry reaches max_ does hold it.
  void find_max() {
    max_ = max_of(maxima_, blocks_);
    if (has_exact_maxima() || max_ == -kInfinity) return;
    const auto tighten = [&](std::size_t block) HWY_ATTR {
      if (has_penalties(block)) maxima_[block] = max_of(open(block), kBlockSize);
      return maxima_[block];
    };
    const auto first = static_cast<std::int32_t>(find(maxima_, max_));
    max_ = tighten(first);
    for (const std::int32_t block : blocks_reaching(std::max(max_, kNoFloor))) {
      if (block != first && maxima_[block] >= max_) max_ = std::max(max_, tighten(block));
    }
  }

  // Adds the blocks from `first` on.
  void finish_total(OnlineTotal total, std::size_t first, double temperature) {
    for (std::size_t block = first; block < blocks_; ++block) {
      const float max = std::min(maxima_[block], max_);
      if (!total.ignores(max)) total.add<DType::float32>(open(block), 0, max);
    }
    total_ = total.total(max_);
    total_temperature_ = temperature;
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
    const RawRow raw = raw_;
    const Shift shift = shift_.value_or(Shift{});
    std::int32_t* first = index_.first_edit.data();
    std::int32_t* next = index_.next_edit.data();
    float* is_stale = index_.is_stale.data();
    std::fill_n(first, blocks_, -1);
    std::fill_n(is_stale, blocks_ + lanes(), 0.0f);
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

  HWY_NOINLINE HWY_FLATTEN const float* assemble(std::size_t block) {
    const std::size_t start = block * kBlockSize;
    if (block < whole_blocks_) {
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
          block_bits(penalties.mask.subspan(block * kBlockWords)), [&](std::size_t place) HWY_ATTR {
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
    const std::uint32_t* mask = edits_.mask.data();
    const auto fill = [&](auto logits_at) HWY_ATTR {
      HWY_UNROLL(16)
      for (std::size_t i = 0; i < kBlockSize; i += lanes()) {
        hn::Store(logits_at(i), kFloats, buffer_ + i);
      }
    };
    const auto read = [&](std::size_t i) HWY_ATTR { return load_logits<kType>(data, start + i); };
    if (edits_.mask.empty()) {
      fill(read);
    } else {
      fill([&](std::size_t i) HWY_ATTR {
        return hn::IfThenElse(load_allowed(mask, start + i), read(i), splat(-kInfinity));
      });
    }
    if (shift_) {
      const Vector max = splat(shift_->max), log_total = splat(shift_->log_total);
      fill([&](std::size_t i)
               HWY_ATTR { return hn::Sub(hn::Sub(load(buffer_ + i), max), log_total); });
    }
    if (!edits_.bias.empty()) {
      const float* bias = edits_.bias.data() + start;
      fill([&](std::size_t i) HWY_ATTR { return hn::Add(load(buffer_ + i), load(bias + i)); });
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
  double total_temperature_ = 0;  // That of total_, or 0 before the first.
  std::optional<double> total_;
};

}  // namespace tokendraw::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
