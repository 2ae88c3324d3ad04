// OpCall: the arguments of an operator of tokendraw.ops, checked and turned into the batch that
// cuda.h describes. The CPU operators take the same batch, with pointers to host memory.
//
// It looks at shapes, types and devices, and never at a value.
#pragma once

#include <nanobind/ndarray.h>

#include <optional>
#include <vector>

#include "tokendraw/cuda.h"

namespace tokendraw::python {

namespace nb = nanobind;

using ByName = nb::typed<nb::dict, nb::str, nb::any>;

class OpCall {
 public:
  // Each by its name in the operator's schema. Arguments at their defaults may be missing. The
  // outputs are trusted, since tokendraw.ops allocates them.
  OpCall(nb::dict arguments, nb::dict outputs)
      : arguments_(std::move(arguments)), outputs_(std::move(outputs)) {}

  // Both throw ValueError or TypeError, naming the argument. A batch lasts as long as this object.
  cuda::SampleBatch sample_batch();
  cuda::DraftBatch draft_batch();

 private:
  class Tensor;

  nb::handle argument(const char* name) const;
  std::optional<Tensor> tensor(const char* name, nb::handle value, bool has_strided_rows);
  template <typename T>
  T* output(const char* name) const;

  template <typename T>
  const T* array(const char* name, std::initializer_list<std::size_t> shape, const char* layout);
  template <typename T>
  void read_column(const char* name, nb::handle value, cuda::PerRow<T>& column);
  template <typename T>
  cuda::Table<T> table(const char* name, nb::handle value, std::size_t width);
  template <typename T>
  cuda::Table<T> indexed_table(const char* name, const char* index_name, std::size_t width);
  void check_slot_count(const char* name, std::size_t count);

  void read_logits(bool is_draft);
  void read_rows(cuda::Input& input, cuda::Params& params);
  void read_params(cuda::Params& params);
  void read_penalties(cuda::PenaltyState& penalties);
  void read_token_edits(cuda::Edits& edits);
  TokenId fallback_token() const;

  nb::dict arguments_;
  nb::dict outputs_;
  std::vector<nb::ndarray<nb::ro>> held_;  // The logits first.
  LogitsView logits_;
  std::size_t entries_ = 0;  // In `positions` and `slots`: one for each row, or for each draft.
  std::optional<std::size_t> slot_count_;
  const char* slot_count_source_ = nullptr;  // The argument that set it, if one did.
};

}  // namespace tokendraw::python
