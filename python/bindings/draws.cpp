// The functions that keep no state: sample, probs and verify_draft.
#include <nanobind/stl/string_view.h>

#include "batch.h"
#include "gil.h"
#include "kernels/row_math.h"
#include "tokendraw/draft.h"
#include "tokendraw/error.h"

namespace tokendraw::python {
namespace {

using namespace nb::literals;

// One SamplingParams for all rows, or a list with one for each.
class ParamsByRow {
 public:
  ParamsByRow(nb::handle value, std::size_t rows) : all_(value) {
    if (nb::isinstance<Params>(value)) return;
    if (!nb::isinstance<nb::list>(value) && !nb::isinstance<nb::tuple>(value)) {
      refuse_type("params", "a SamplingParams, or a list with one for each row", value);
    }
    each_ = nb::tuple(value);
    check_row_count("params", nb::len(each_), rows);
  }

  const Params& operator[](std::size_t row) const {
    return read_params(each_ ? nb::handle(each_[row]) : all_);
  }

 private:
  nb::handle all_;
  nb::object each_;
};

void refuse_logprobs(const Params& params) {
  if (params.values.logprobs)
    throw InvalidRequest("logprobs", "only sample_with_logprobs returns them");
}

// The rows of `logits`, ready to draw.
struct Call {
  Array logits;
  Masks masks;
  Batch batch;

  Call(nb::handle values, nb::handle params, nb::handle positions, nb::handle sequences,
       nb::handle mask, bool wants_logprobs)
      : logits(values, "logits"), masks(mask, logits), batch(logits.rows()) {
    logits.require_dimensions(1, 2, "[rows, vocab] or [vocab]");
    const std::size_t vocab_size = logits.logits().vocab_size;
    const ParamsByRow row_params(params, logits.rows());
    const PerRow<std::uint32_t> position(positions, "positions", logits.rows());
    const PerRow<std::uint32_t> sequence(sequences, "sequences", logits.rows());
    for (std::size_t index = 0; index < logits.rows(); ++index) {
      RowParams& row = batch.add(row_params[index], vocab_size, masks.row(index));
      row.position = position[index];
      row.sequence = sequence[index];
      if (wants_logprobs) {
        batch.ask_for_logprobs(row_params[index].values);
      } else {
        refuse_logprobs(row_params[index]);
      }
    }
  }
};

nb::object on_gpu(const char* function) {
  return nb::module_::import_("tokendraw._gpu").attr(function);
}

template <bool kWantsLogprobs>
nb::object sample(nb::handle logits, nb::handle params, nb::handle positions, nb::handle sequences,
                  nb::handle mask) {
  if (is_cuda_tensor(logits)) {
    return on_gpu(kWantsLogprobs ? "sample_with_logprobs" : "sample")(logits, params, positions,
                                                                      sequences, mask);
  }
  Call call(logits, params, positions, sequences, mask, kWantsLogprobs);
  call.batch.draw(call.logits.logits());
  return call.batch.unless_failed(kWantsLogprobs ? call.batch.draws(call.logits)
                                                 : call.batch.token_ids(call.logits));
}

nb::object probs(nb::handle logits, nb::handle params, nb::handle mask) {
  if (is_cuda_tensor(logits)) return on_gpu("probs")(logits, params, mask);
  Call call(logits, params, nb::int_(0), nb::int_(0), mask, false);
  const std::size_t width = call.logits.width();
  Shape shape = call.logits.leading_shape();
  shape.push_back(width);
  Result<float> distributions(shape);
  for (std::size_t index = 0; RowParams& row : call.batch.rows()) {
    row.probs = distributions.span().subspan(index++ * width, width);
    row.forced_token = 0;  // Saves the draw.
  }
  call.batch.draw(call.logits.logits());
  return call.batch.unless_failed(distributions.release(call.logits));
}

// The drafts of a batch. One that is shorter than its logits allow ends in -1.
std::vector<std::vector<TokenId>> read_drafts(nb::handle value, const Array& logits) {
  std::vector<std::vector<TokenId>> drafts;
  if (logits.dimensions() == 2) {
    drafts.push_back(read_list<TokenId>(value, "draft_tokens"));
  } else {
    for (const nb::handle draft : read_items(value, "draft_tokens"))
      drafts.push_back(read_list<TokenId>(draft, "draft_tokens"));
    check_row_count("draft_tokens", drafts.size(), logits.leading_shape().front());
  }
  for (std::vector<TokenId>& draft : drafts) {
    if (draft.size() + 1 != logits.leading_shape().back()) {
      logits.refuse_shape("a row for each of the " + std::to_string(draft.size()) +
                          " draft tokens, and one more");
    }
    while (!draft.empty() && draft.back() == -1) draft.pop_back();
  }
  return drafts;
}

std::optional<Array> read_draft_probs(nb::handle value, const Array& logits) {
  if (value.is_none()) return std::nullopt;
  Array draft_probs(value, "draft_probs");
  if (!draft_probs.holds<float>()) draft_probs.refuse_dtype("float32");
  Shape shape = logits.leading_shape();
  --shape.back();
  if (draft_probs.leading_shape() != shape || draft_probs.width() != logits.width()) {
    draft_probs.refuse_shape("the shape of logits, with one row fewer for each sequence");
  }
  return draft_probs;
}

nb::object verify(nb::handle values, nb::handle params, nb::handle draft_tokens,
                  nb::handle probs_value, nb::handle positions, nb::handle sequences,
                  nb::handle mask) {
  if (is_cuda_tensor(values)) {
    return on_gpu("verify_draft")(values, params, draft_tokens, probs_value, positions, sequences,
                                  mask);
  }
  const Array logits(values, "logits");
  logits.require_dimensions(2, 3, "[sequences, draft + 1, vocab] or [draft + 1, vocab]");
  const auto drafts = read_drafts(draft_tokens, logits);
  const std::size_t length = logits.logits().rows;
  const std::optional<Array> draft_probs = read_draft_probs(probs_value, logits);
  const auto probs_of = [&](std::size_t index, std::size_t step) {
    return draft_probs ? draft_probs->row<float>(index * (length - 1) + step)
                       : std::span<const float>();
  };
  const Masks masks(mask, logits);
  const ParamsByRow row_params(params, drafts.size());
  const PerRow<std::uint32_t> position(positions, "positions", drafts.size());
  const PerRow<std::uint32_t> sequence(sequences, "sequences", drafts.size());

  Batch batch(logits.rows());
  for (std::size_t index = 0; index < drafts.size(); ++index) {
    refuse_logprobs(row_params[index]);
    for (std::uint32_t step = 0; step < length; ++step) {
      RowParams& row =
          batch.add(row_params[index], logits.width(), masks.row(index * length + step));
      row.position = position[index] + step;
      row.sequence = sequence[index];
      row.logits_row = step;
    }
  }

  Shape shape = logits.leading_shape();
  Result<std::int64_t> tokens(shape, -1);
  shape.pop_back();
  Result<std::int64_t> accepted(shape);
  std::vector<RowStatus> statuses(drafts.size());
  Sampler& sampler = thread_sampler();
  for (std::size_t index = 0; index < drafts.size(); ++index) {
    const LogitsView rows = logits.logits(index);
    const std::vector<TokenId>& draft = drafts[index];
    const ReleasedGil released;
    for (std::size_t step = 0; step < draft.size(); ++step) {
      validate_draft({&draft[step], 1}, probs_of(index, step), rows.vocab_size);
    }
    DraftVerdict verdict{.accepted = true};
    for (std::size_t step = 0; verdict.accepted; ++step) {
      const RowParams& row = batch.rows()[index * length + step];
      if (step < draft.size()) {
        verdict = verify_draft_token(sampler, rows, row, draft[step], probs_of(index, step));
      } else {
        verdict.accepted = false;
        sampler.sample(rows, {&row, 1}, {&verdict.result, 1});
      }
      tokens[index * length + step] = verdict.result.token;
      accepted[index] += verdict.accepted;
      statuses[index] = verdict.result.status;
    }
  }
  return unless_failed(result_type("Verified")(tokens.release(logits), accepted.release(logits)),
                       statuses);
}

// What tokendraw._gpu needs of the parameters, checked as for the CPU. Biases and allowed ids
// become one row of float32.
nb::dict draw_settings(const Params& params, std::size_t vocab_size) {
  Batch batch(1);
  const RowParams& row = batch.add(params, vocab_size, {});
  nb::dict settings;
  settings["temperature"] = row.filters.temperature;
  settings["top_k"] = row.filters.top_k;
  settings["top_p"] = row.filters.top_p;
  settings["min_p"] = row.filters.min_p;
  const RowEdits& edits = row.edits;
  if (edits.mask.empty() && edits.bias.empty() && edits.tokens.empty()) return settings;

  std::vector<float> bias(edits.bias.begin(), edits.bias.end());
  bias.resize(vocab_size);
  for (const TokenEdit& edit : edits.tokens) bias[edit.token] += edit.offset;
  for (std::size_t token = 0; token < vocab_size && !edits.mask.empty(); ++token) {
    if (!kernels::is_allowed(edits.mask.data(), token)) bias[token] = -kernels::kInfinity;
  }
  settings["bias"] = nb::bytearray(bias.data(), bias.size() * sizeof(float));
  return settings;
}

void bind_gpu_support(nb::module_& module) {
  module.def("draw_settings", draw_settings,
             nb::sig("def draw_settings(params: SamplingParams, vocab_size: int, /) -> dict[str, "
                     "typing.Any]"));
  module.def(
      "params_by_row",
      [](nb::handle params, std::size_t rows) {
        const ParamsByRow checked(params, rows);
        nb::list each;
        for (std::size_t row = 0; row < rows; ++row) each.append(nb::find(checked[row]));
        return each;
      },
      "params"_a.none(), "rows"_a,
      nb::sig("def params_by_row(params: object, rows: int) -> list[SamplingParams]"));
  module.def("status_text", [](int status) { return to_string(static_cast<RowStatus>(status)); });
}

}  // namespace

void bind_draws(nb::module_& module) {
  bind_gpu_support(module);
  const std::string params = "params: SamplingParams | collections.abc.Sequence[SamplingParams]";
  const std::string places =
      "positions: typing.Any = 0, *, sequences: typing.Any = 0, mask: typing.Any = None";
  const auto def_sample = [&](const char* name, auto function, const char* returns,
                              const char* help) {
    const std::string signature = "def " + std::string(name) + "(logits: typing.Any, " + params +
                                  ", " + places + ") -> " + returns;
    module.def(name, function, "logits"_a.none(), "params"_a.none(), "positions"_a.none() = 0,
               nb::kw_only(), "sequences"_a.none() = 0, "mask"_a = nb::none(),
               nb::sig(signature.c_str()), help);
  };
  def_sample("sample", sample<false>, "typing.Any", "Draws a token id from each row of logits.");
  def_sample("sample_with_logprobs", sample<true>, "tokendraw._results.Draws",
             "The draws of sample(), with their logprobs, ranks and likeliest rivals.");
  module.def("probs", probs, "logits"_a.none(), "params"_a.none(), nb::kw_only(),
             "mask"_a = nb::none(),
             nb::sig(("def probs(logits: typing.Any, " + params +
                      ", *, mask: typing.Any = None) -> typing.Any")
                         .c_str()),
             "The distribution that sample() draws from, in float32.");
  module.def("verify_draft", verify, "logits"_a.none(), "params"_a.none(), "draft_tokens"_a.none(),
             "draft_probs"_a = nb::none(), "positions"_a.none() = 0, nb::kw_only(),
             "sequences"_a.none() = 0, "mask"_a = nb::none(),
             nb::sig(("def verify_draft(logits: typing.Any, " + params +
                      ", draft_tokens: typing.Any, draft_probs: typing.Any = None, " + places +
                      ") -> tokendraw._results.Verified")
                         .c_str()),
             "Keeps what it can of each draft, and draws one more token. With the drafts' "
             "probabilities this is rejection sampling.");
}

}  // namespace tokendraw::python
