// The functions that keep no state: sample, probs and verify_draft.
#include <nanobind/stl/string_view.h>

#include "batch.h"
#include "gil.h"
#include "packed_rows.h"
#include "tokendraw/draft.h"
#include "tokendraw/error.h"

namespace tokendraw::python {
namespace {

using namespace nb::literals;

// The arguments that say how to draw. Each is one value, or a list with one for each sequence.
struct DrawArguments {
  nb::handle params;
  nb::handle positions;
  nb::handle sequences;
  bool wants_logprobs = false;
};

// Makes `steps` rows for each of `count` sequences, at positions that count up from its own.
Batch make_batch(const DrawArguments& arguments, std::size_t count, std::size_t steps,
                 std::size_t vocab_size, const Masks& masks) {
  const nb::handle params = arguments.params;
  const bool is_list = nb::isinstance<nb::list>(params) || nb::isinstance<nb::tuple>(params);
  if (!is_list && !nb::isinstance<Params>(params)) {
    refuse_type("params", "a SamplingParams, or a list with one for each row", params);
  }
  const nb::tuple each = is_list ? nb::tuple(params) : nb::tuple();
  if (is_list) check_row_count("params", each.size(), count);
  const PerRow<std::uint32_t> positions(arguments.positions, "positions", count);
  const bool has_sequences = !arguments.sequences.is_none();
  const PerRow<std::uint32_t> sequences(
      has_sequences ? nb::borrow(arguments.sequences) : nb::cast(0), "sequences", count);
  // Otherwise nothing would tell the rows' noise apart, and equal rows would draw alike.
  const bool numbers_rows = !has_sequences && !is_list && is_integer(arguments.positions);

  Batch batch(count * steps, arguments.wants_logprobs);
  for (std::size_t index = 0; index < count; ++index) {
    const Params& own = read_params(is_list ? nb::handle(each[index]) : params);
    for (std::uint32_t step = 0; step < steps; ++step) {
      RowParams& row = batch.add(own, vocab_size, masks.row(index * steps + step));
      row.position = positions[index] + step;
      row.sequence = numbers_rows ? static_cast<std::uint32_t>(index) : sequences[index];
      batch.set_logprobs(own.values, "sample_with_logprobs");
    }
  }
  return batch;
}

Array read_rows(nb::handle value) {
  Array logits(value, "logits");
  logits.require_dimensions(1, 2, "[rows, vocab] or [vocab]");
  return logits;
}

nb::object on_gpu(const char* function) {
  return nb::module_::import_("tokendraw._gpu").attr(function);
}

template <bool kWantsLogprobs>
nb::object sample(nb::handle values, nb::handle params, nb::handle positions, nb::handle sequences,
                  nb::handle mask) {
  if (is_cuda_tensor(values)) {
    return on_gpu("sample")(values, params, positions, sequences, mask, kWantsLogprobs);
  }
  const Array logits = read_rows(values);
  const Masks masks(mask, logits);
  const LogitsView view = logits.logits();
  Batch batch = make_batch({params, positions, sequences, kWantsLogprobs}, view.rows, 1,
                           view.vocab_size, masks);
  batch.draw(view);
  return batch.tokens_or_draws(logits);
}

nb::object probs(nb::handle values, nb::handle params, nb::handle positions, nb::handle sequences,
                 nb::handle mask) {
  if (is_cuda_tensor(values)) return on_gpu("probs")(values, params, positions, sequences, mask);
  const Array logits = read_rows(values);
  const Masks masks(mask, logits);
  const LogitsView view = logits.logits();
  Batch batch = make_batch({params, positions, sequences}, view.rows, 1, view.vocab_size, masks);
  Shape shape = logits.leading_shape();
  shape.push_back(view.vocab_size);
  const auto [distributions, floats] = empty_floats(shape, logits);
  for (std::size_t index = 0; RowParams& row : batch.rows()) {
    row.probs = floats.subspan(index++ * view.vocab_size, view.vocab_size);
    row.forced_token = 0;  // Saves the draw.
  }
  batch.draw(view);
  for (std::size_t index = 0; index < view.rows; ++index) {
    if (batch.results()[index].status != RowStatus::ok)
      std::ranges::fill(batch.rows()[index].probs, 0.0f);
  }
  return unless_failed(distributions, batch.results());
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
    return on_gpu("verify_draft")(values, params, draft_tokens, probs_value,
                                  nb::make_tuple(positions, sequences), mask);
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
  Batch batch =
      make_batch({params, positions, sequences}, drafts.size(), length, logits.width(), masks);

  Shape shape = logits.leading_shape();
  Result<std::int64_t> tokens(shape, -1);
  shape.pop_back();
  Result<std::int64_t> accepted(shape);
  std::vector<RowResult> last_results(drafts.size());
  Sampler& sampler = thread_sampler();
  for (std::size_t index = 0; index < drafts.size(); ++index) {
    const LogitsView rows = logits.logits(index);
    const std::vector<TokenId>& draft = drafts[index];
    const ReleasedGil released;
    DraftVerdict verdict{.accepted = true};
    std::size_t step = 0;
    for (; verdict.accepted; ++step) {
      RowParams& row = batch.rows()[index * length + step];
      row.logits_row = step;
      if (step < draft.size()) {
        verdict = verify_draft_token(sampler, rows, row, draft[step], probs_of(index, step));
      } else {
        verdict.accepted = false;
        sampler.sample(rows, {&row, 1}, {&verdict.result, 1});
      }
      tokens[index * length + step] = verdict.result.token;
      accepted[index] += verdict.accepted;
      last_results[index] = verdict.result;
    }
    // A bad draft is refused whether or not the draws reach it.
    for (; step < draft.size(); ++step) {
      validate_draft({&draft[step], 1}, probs_of(index, step), rows.vocab_size);
    }
  }
  return unless_failed(result_type("Verified")(tokens.release(logits), accepted.release(logits)),
                       last_results);
}

// For tokendraw._op_arguments: the rows that the CPU would draw, as an operator's arguments.
nb::typed<nb::tuple, nb::any, nb::any> pack_rows(nb::handle params, nb::handle positions,
                                                 nb::handle sequences, bool wants_logprobs,
                                                 std::size_t count, std::size_t steps,
                                                 std::size_t vocab_size) {
  Batch batch =
      make_batch({params, positions, sequences, wants_logprobs}, count, steps, vocab_size, {});
  return nb::make_tuple(pack_arrays(batch.rows(), steps), pack_options(batch.rows()));
}

}  // namespace

void bind_draws(nb::module_& module) {
  module.def("pack_rows", pack_rows, "params"_a.none(), "positions"_a.none(), "sequences"_a.none(),
             "wants_logprobs"_a, "count"_a, "steps"_a, "vocab_size"_a);
  module.def("status_text", [](int status) { return to_string(static_cast<RowStatus>(status)); });
  const std::string params = "params: SamplingParams | collections.abc.Sequence[SamplingParams]";
  const std::string places =
      "positions: typing.Any = 0, *, sequences: typing.Any = None, mask: typing.Any = None";
  const auto def_sample = [&](const char* name, auto function, const char* returns,
                              const char* help) {
    const std::string signature = "def " + std::string(name) + "(logits: typing.Any, " + params +
                                  ", " + places + ") -> " + returns;
    module.def(name, function, "logits"_a.none(), "params"_a.none(), "positions"_a.none() = 0,
               nb::kw_only(), "sequences"_a = nb::none(), "mask"_a = nb::none(),
               nb::sig(signature.c_str()), help);
  };
  def_sample("sample", sample<false>, "typing.Any", "Draws a token id from each row of logits.");
  def_sample("sample_with_logprobs", sample<true>, "tokendraw._results.Draws",
             "The draws of sample(), with their logprobs, ranks and likeliest rivals.");
  def_sample("probs", probs, "typing.Any",
             "The distribution that sample() draws from, in float32. Only XTC makes it depend on "
             "the seed, position and sequence.");
  module.def("verify_draft", verify, "logits"_a.none(), "params"_a.none(), "draft_tokens"_a.none(),
             "draft_probs"_a = nb::none(), "positions"_a.none() = 0, nb::kw_only(),
             "sequences"_a = nb::none(), "mask"_a = nb::none(),
             nb::sig(("def verify_draft(logits: typing.Any, " + params +
                      ", draft_tokens: typing.Any, draft_probs: typing.Any = None, " + places +
                      ") -> tokendraw._results.Verified")
                         .c_str()),
             "Keeps what it can of each draft, and draws one more token. With the drafts' "
             "probabilities this is rejection sampling.");
}

}  // namespace tokendraw::python
