#include "op_call.h"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <string>

#include "kernels/cuda/columns.h"
#include "tokendraw/error.h"

namespace tokendraw::python {

// One argument, with the errors that name it.
class OpCall::Tensor {
 public:
  const char* name;
  nb::handle source;
  nb::ndarray<nb::ro> array;

  template <typename T>
  bool holds() const {
    return array.dtype() == nb::dtype<T>();
  }

  // Refuses any other type. The bits of a mask may be in int32, as xgrammar has them.
  template <typename T>
  const T* data() const {
    const bool is_mask = std::is_same_v<T, std::uint32_t>;
    if (!holds<T>() && !(is_mask && holds<std::int32_t>()))
      refuse_dtype(std::is_same_v<T, float> ? "float32" : is_mask ? "int32 or uint32" : "int32");
    return static_cast<const T*>(array.data());
  }

  template <typename T>
  cuda::Column<T> column() const {
    if constexpr (std::is_integral_v<T>) {
      if (holds<std::int64_t>()) return data<std::int64_t>();
      if (holds<std::int32_t>()) return data<std::int32_t>();
      if (holds<std::uint64_t>()) return data<std::uint64_t>();
      if (holds<std::uint32_t>()) return data<std::uint32_t>();
      refuse_dtype("integers of 32 or 64 bits");
    } else {
      if (holds<float>()) return data<float>();
      if (holds<double>()) return data<double>();
      refuse_dtype("float32 or float64");
    }
  }

  DType logit_type() const {
    using Code = nb::dlpack::dtype_code;
    const auto is_half = [&](Code code) {
      return array.dtype() == nb::dlpack::dtype{static_cast<std::uint8_t>(code), 16, 1};
    };
    if (holds<float>()) return DType::float32;
    if (is_half(Code::Float)) return DType::float16;
    if (is_half(Code::Bfloat)) return DType::bfloat16;
    refuse_dtype("float32, float16 or bfloat16");
  }

  // The axis whose stride is that of the rows.
  std::size_t row_axis() const {
    return array.ndim() == 3 && array.shape(1) == 1 ? 0 : array.ndim() - 2;
  }

  // Whether the kernels can read it where it lies.
  bool is_readable(bool has_strided_rows) const {
    if (array.size() == 0) return true;
    std::int64_t expected = 1;
    for (std::size_t axis = array.ndim(); axis-- > 0;) {
      if (has_strided_rows && axis == row_axis()) expected = array.stride(axis);
      if (array.shape(axis) > 1 && array.stride(axis) != expected) return false;
      expected *= static_cast<std::int64_t>(array.shape(axis));
    }
    return reinterpret_cast<std::uintptr_t>(array.data()) % array.itemsize() == 0;
  }

  void require_shape(std::initializer_list<std::size_t> shape, const char* layout) const {
    if (!std::ranges::equal(shape, extents(), {}, {},
                            [](std::int64_t extent) { return static_cast<std::size_t>(extent); }))
      refuse_shape(shape_text(shape) + ", " + layout);
  }

  [[noreturn]] void refuse_shape(const std::string& expected) const {
    throw InvalidRequest(name,
                         "must have the shape " + expected + ", got " + shape_text(extents()));
  }

  [[noreturn]] void refuse_dtype(const char* expected) const {
    throw nb::type_error(
        nb::str("{}: must be {}, got {}").format(name, expected, source.attr("dtype")).c_str());
  }

 private:
  std::span<const std::int64_t> extents() const { return {array.shape_ptr(), array.ndim()}; }

  static std::string shape_text(const auto& shape) {
    std::string text;
    for (const auto extent : shape) text += (text.empty() ? "" : ", ") + std::to_string(extent);
    return "[" + text + "]";
  }
};

nb::handle OpCall::argument(const char* name) const {
  const nb::handle value = PyDict_GetItemString(arguments_.ptr(), name);
  return value.is_valid() ? value : Py_None;
}

std::optional<OpCall::Tensor> OpCall::tensor(const char* name, nb::handle value,
                                             bool has_strided_rows) {
  if (value.is_none()) return std::nullopt;
  // Tensor.__dlpack__ takes microseconds, and refuses a tensor that has a gradient.
  static const nb::handle to_dlpack =
      nb::object(nb::module_::import_("torch").attr("to_dlpack")).release();
  Tensor tensor{name, value};
  if (!nb::try_cast(to_dlpack(value), tensor.array, false)) tensor.refuse_dtype("numbers");
  if (!held_.empty() && (tensor.array.device_type() != held_[0].device_type() ||
                         tensor.array.device_id() != held_[0].device_id())) {
    throw InvalidRequest(name, nb::str("must be on the device of logits, {}, got {}")
                                   .format(argument("logits").attr("device"), value.attr("device"))
                                   .c_str());
  }
  if (!tensor.is_readable(has_strided_rows)) {
    const nb::object packed = nb::module_::import_("torch").attr("contiguous_format");
    nb::try_cast(to_dlpack(value.attr("clone")(nb::arg("memory_format") = packed)), tensor.array);
  }
  held_.push_back(tensor.array);
  return tensor;
}

template <typename T>
T* OpCall::output(const char* name) const {
  const nb::handle value = PyDict_GetItemString(outputs_.ptr(), name);
  if (!value.is_valid()) return nullptr;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<T*>(nb::cast<std::uintptr_t>(value.attr("data_ptr")()));
}

template <typename T>
const T* OpCall::array(const char* name, std::initializer_list<std::size_t> shape,
                       const char* layout) {
  const std::optional<Tensor> values = tensor(name, argument(name), false);
  if (!values) return nullptr;
  values->require_shape(shape, layout);
  return values->data<T>();
}

// The first tensor that is kept by slot says how many slots there are.
void OpCall::check_slot_count(const char* name, std::size_t count) {
  if (!slot_count_) slot_count_ = count, slot_count_source_ = name;
  if (count == *slot_count_) return;
  throw InvalidRequest(name, "must have " + std::to_string(*slot_count_) + " entries, as " +
                                 slot_count_source_ + " has, got " + std::to_string(count));
}

template <typename T>
void OpCall::read_column(const char* name, nb::handle value, cuda::PerRow<T>& column) {
  const std::optional<Tensor> values = tensor(name, value, false);
  if (!values) return;
  if (values->array.ndim() != 1) values->refuse_shape("[slots]");
  check_slot_count(name, values->array.shape(0));
  column.each = values->column<T>();
}

// Rows of at least `width` elements, of which the rest are not read.
template <typename T>
cuda::Table<T> OpCall::table(const char* name, nb::handle value, std::size_t width) {
  const std::optional<Tensor> rows = tensor(name, value, true);
  if (!rows) return {};
  if (rows->array.ndim() != 2 || rows->array.shape(1) < width)
    rows->refuse_shape("[rows, " + std::to_string(width) + " or more]");
  const T* data = rows->data<T>();
  // Null would turn the table off, while a row that names one of its 0 rows must fail.
  static constexpr T kNeverRead{};
  return {data ? data : &kNeverRead, rows->array.shape(0), width, rows->array.stride(0)};
}

template <typename T>
cuda::Table<T> OpCall::indexed_table(const char* name, const char* index_name, std::size_t width) {
  cuda::Table<T> rows = table<T>(name, argument(name), width);
  rows.index = array<std::int32_t>(index_name, {logits_.rows}, "one for each row of logits");
  if (!argument(index_name).is_none()) {
    if (!rows.data) throw InvalidRequest(index_name, std::string("needs ") + name);
  } else if (rows.data && rows.rows != logits_.rows) {
    throw InvalidRequest(name, "without " + std::string(index_name) + ", must have " +
                                   std::to_string(logits_.rows) + " rows as logits has, got " +
                                   std::to_string(rows.rows));
  }
  return rows;
}

void OpCall::read_logits(bool is_draft) {
  // tokendraw.ops has checked its shape, to allocate the outputs.
  const Tensor logits = *tensor("logits", argument("logits"), true);  // NOLINT(*-optional-access)
  const auto& array = logits.array;
  entries_ = array.shape(0);
  logits_ = {array.data(), entries_ * (is_draft ? array.shape(1) : 1),
             array.shape(is_draft ? 2 : 1), array.stride(logits.row_axis()), logits.logit_type()};
}

void OpCall::read_params(cuda::Params& params) {
  read_column("seeds", argument("seeds"), params.seed);
  read_column("sequences", argument("sequences"), params.sequence);
  if (const auto positions = tensor("positions", argument("positions"), false)) {
    positions->require_shape({entries_}, "as long as logits");
    params.position.each = positions->column<std::uint32_t>();
  }
  for_each_filter([&](auto filter) {
    cuda::for_each_column(params, [&](auto& column, auto member) {
      if constexpr (std::is_same_v<decltype(member), decltype(filter.filter)>) {
        if (member == filter.filter) read_column(filter.name, argument(filter.name), column);
      }
    });
  });
  if (!argument("xtc_probability").is_none() &&
      (argument("seeds").is_none() || argument("positions").is_none())) {
    throw InvalidRequest("xtc_probability", "needs seeds and positions, which toss its coin");
  }
}

void OpCall::read_penalties(cuda::PenaltyState& penalties) {
  if (argument("penalties").is_none()) return;
  const nb::list parts(argument("penalties"));
  if (parts.size() != 5 || (parts[3].is_none() && parts[4].is_none())) {
    throw InvalidRequest("penalties",
                         "must be (repetition, presence, frequency, prompt, counts), with at "
                         "least one of the last two");
  }
  read_column("penalties.repetition", parts[0], penalties.repetition);
  read_column("penalties.presence", parts[1], penalties.presence);
  read_column("penalties.frequency", parts[2], penalties.frequency);
  penalties.prompt =
      table<std::uint32_t>("penalties.prompt", parts[3], mask_words(logits_.vocab_size));
  if (penalties.prompt.data) check_slot_count("penalties.prompt", penalties.prompt.rows);
  penalties.counts = table<std::int32_t>("penalties.counts", parts[4], logits_.vocab_size);
  if (penalties.counts.data) check_slot_count("penalties.counts", penalties.counts.rows);
}

void OpCall::read_token_edits(cuda::Edits& edits) {
  const std::optional<Tensor> tokens = tensor("edits", argument("edits"), false);
  edits.starts =
      array<std::int32_t>("edit_starts", {logits_.rows + 1}, "one more than the rows of logits");
  if (tokens.has_value() != (edits.starts != nullptr))
    throw InvalidRequest("edits", "comes with edit_starts, or not at all");
  if (!tokens) return;
  if (tokens->array.ndim() != 2 || tokens->array.shape(1) != 3) tokens->refuse_shape("[edits, 3]");
  edits.tokens = reinterpret_cast<const TokenEdit*>(tokens->data<std::int32_t>());
  edits.token_count = tokens->array.shape(0);
  edits.are_sorted = true;
}

void OpCall::read_rows(cuda::Input& input, cuda::Params& params) {
  input = {.logits = logits_};
  const auto* slots = array<std::int32_t>("slots", {entries_}, "as long as logits");
  if (argument("slots").is_none()) slot_count_ = entries_, slot_count_source_ = "logits";
  read_params(params);
  read_penalties(input.edits.penalties);
  if (slots && slot_count_.value_or(0) == 0) throw InvalidRequest("slots", "has nothing to index");
  input.slots = {slots, slot_count_.value_or(0)};
  input.edits.mask =
      indexed_table<std::uint32_t>("mask", "mask_rows", mask_words(logits_.vocab_size));
  input.edits.bias = indexed_table<float>("bias", "bias_rows", logits_.vocab_size);
  read_token_edits(input.edits);
}

TokenId OpCall::fallback_token() const {
  TokenId token = 0;
  if (argument("fallback_token").is_none() || nb::try_cast(argument("fallback_token"), token))
    return token;
  throw InvalidRequest("fallback_token", "must fit in 32 bits");
}

cuda::SampleBatch OpCall::sample_batch() {
  read_logits(false);
  cuda::SampleBatch batch{.tokens = output<TokenId>("tokens"),
                          .status = output<RowStatus>("status"),
                          .probs = output<float>("probs"),
                          .logprobs = output<float>("logprobs"),
                          .ranks = output<std::int32_t>("ranks"),
                          .top_tokens = output<TokenId>("top_tokens"),
                          .top_logprobs = output<float>("top_logprobs"),
                          .fallback_token = fallback_token()};
  read_rows(batch.input, batch.params);
  nb::try_cast(argument("top_count"), batch.top_count);
  if (argument("logprobs_mode").is_none()) return batch;
  const auto mode = nb::cast<std::string>(argument("logprobs_mode"));
  if (mode == "processed") {
    batch.logprobs_mode = LogprobsMode::processed;
  } else if (mode != "raw") {
    throw InvalidRequest("logprobs_mode", "must be 'raw' or 'processed', got '" + mode + "'");
  }
  return batch;
}

cuda::DraftBatch OpCall::draft_batch() {
  read_logits(true);
  const std::size_t length = held_[0].shape(1) - 1;
  cuda::DraftBatch batch{
      .length = length,
      .draft = array<TokenId>("draft_tokens", {entries_, length}, "one fewer than logits has"),
      .lengths = array<std::int32_t>("draft_lengths", {entries_}, "as long as logits"),
      .draft_probs = array<float>("draft_probs", {entries_, length, logits_.vocab_size},
                                  "a row for each draft token"),
      .status = output<RowStatus>("status"),
      .accepted = output<std::int32_t>("accepted"),
      .tokens = output<TokenId>("tokens"),
      .fallback_token = fallback_token(),
      .by_sequence = true};
  read_rows(batch.input, batch.params);
  return batch;
}

}  // namespace tokendraw::python
