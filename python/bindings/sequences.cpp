// The classes that keep state from step to step: one sampled sequence, and a beam search.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <deque>

#include "batch.h"
#include "gil.h"
#include "tokendraw/beam_search.h"
#include "tokendraw/error.h"

namespace tokendraw::python {
namespace {

using namespace nb::literals;

// Marks an object while a step has let go of the GIL, so that another thread gets an error and not
// a crash.
class BusyGuard {
 public:
  explicit BusyGuard(bool& is_busy) : is_busy_(is_busy) {
    if (is_busy) throw std::runtime_error("a sequence is in two steps at once");
    is_busy = true;
  }
  BusyGuard(const BusyGuard&) = delete;
  ~BusyGuard() { is_busy_ = false; }

 private:
  bool& is_busy_;
};

const SamplingParams& read_params_without_text(nb::handle params) {
  const SamplingParams& values = read_params(params).values;
  check_needs(values, ParamNeeds::history, "needs a model and its tokenizer; use LLM");
  return values;
}

Vocabulary read_vocabulary(nb::handle vocab_size, nb::handle eos_token_ids) {
  return {read_size(vocab_size, "vocab_size"), read_list<TokenId>(eos_token_ids, "eos_token_ids")};
}

std::optional<std::string_view> finish_reason(Ending ending) {
  if (ending == Ending::none) return std::nullopt;
  return ending == Ending::length ? "length" : "stop";
}

struct Sequence {
  SamplingParams reports;  // Only what says which logprobs to return.
  SequenceState state;
  bool is_busy = false;
};

void start_sequence(Sequence* self, nb::handle params, nb::handle prompt, nb::handle vocab_size,
                    nb::handle eos_token_ids) {
  const SamplingParams& values = read_params_without_text(params);
  if (values.use_beam_search.value_or(false))
    throw InvalidRequest("use_beam_search", "use BeamSearch");
  if (values.width() > 1)
    throw InvalidRequest(values.best_of ? "best_of" : "n", "add one sequence, and fork() it");
  new (self) Sequence{{.logprobs = values.logprobs,
                       .logprob_token_ids = values.logprob_token_ids,
                       .logprobs_mode = values.logprobs_mode},
                      {values, read_list<TokenId>(prompt, "prompt_token_ids"),
                       read_vocabulary(vocab_size, eos_token_ids)}};
}

nb::object step_sequences(nb::handle values, const std::vector<Sequence*>& sequences,
                          nb::handle mask, bool wants_logprobs) {
  const Array logits(values, "logits");
  logits.require_dimensions(2, 2, "[sequences, vocab]");
  const Masks masks(mask, logits);
  Batch batch(sequences.size(), wants_logprobs);
  std::deque<BusyGuard> guards;
  if (logits.rows() != sequences.size())
    logits.refuse_shape(std::to_string(sequences.size()) + " rows, one for each sequence");
  for (std::size_t row = 0; row < sequences.size(); ++row) {
    Sequence& sequence = *sequences[row];
    guards.emplace_back(sequence.is_busy);
    if (logits.width() != sequence.state.vocab_size())
      logits.refuse_shape("rows of " + std::to_string(sequence.state.vocab_size()));
    batch.add(sequence.state.next_row(), masks.row(row));
    batch.set_logprobs(sequence.reports, "step_with_logprobs");
  }
  batch.draw(logits.logits());
  for (std::size_t row = 0; row < sequences.size(); ++row) {
    const RowResult& result = batch.results()[row];
    if (result.status == RowStatus::ok) sequences[row]->state.accept(result.token);
  }
  return batch.tokens_or_draws(logits);
}

class Beams {
 public:
  Beams(nb::handle params, nb::handle prompt, nb::handle vocab_size, nb::handle eos_token_ids,
        bool has_stops)
      : search_(checked(params), read_list<TokenId>(prompt, "prompt_token_ids"),
                read_vocabulary(vocab_size, eos_token_ids), nullptr, hooks(has_stops)) {}
  Beams(const Beams&) = delete;

  nb::object step(nb::handle values, nb::handle mask, bool is_normalized, nb::handle stops) {
    const BusyGuard guard(is_busy_);
    const Array logits(values, "logits");
    logits.require_dimensions(2, 2, "[live beams, vocab]");
    if (search_.finished()) throw std::runtime_error("the beam search has finished");
    const std::size_t width = search_.live().size();
    if (logits.rows() != width)
      logits.refuse_shape(std::to_string(width) + " rows, one for each live beam");
    const Masks masks(mask, logits);
    std::vector<std::span<const std::uint32_t>> beam_masks(width);
    for (std::size_t beam = 0; beam < width; ++beam) beam_masks[beam] = masks.row(beam);

    const LogitsView view = logits.logits();
    Sampler& sampler = thread_sampler();
    stops_ = stops;
    const RowStatus status = [&] {
      const ReleasedGil released;
      return is_normalized ? search_.step_on_logprobs(view, {}, beam_masks)
                           : search_.step(sampler, view, {}, beam_masks);
    }();
    if (status != RowStatus::ok) throw InvalidRequest("logits", std::string(to_string(status)));

    Result<std::int64_t> parents({search_.live().size()}), tokens({search_.live().size()});
    std::ranges::transform(search_.live(), parents.span().begin(), &BeamNode::parent);
    std::ranges::transform(search_.live(), tokens.span().begin(), &BeamNode::token);
    return result_type("BeamStep")(parents.release(logits), tokens.release(logits));
  }

  std::size_t live_count() {
    const BusyGuard guard(is_busy_);
    return search_.live().size();
  }

  nb::list results() {
    const BusyGuard guard(is_busy_);
    nb::list results;
    for (const Hypothesis& hypothesis : search_.results()) {
      nb::list tokens, logprobs, parents;
      for (const BeamToken& token : hypothesis.tokens) {
        tokens.append(token.token);
        logprobs.append(token.logprob);
        parents.append(token.parent);
      }
      results.append(
          result_type("Hypothesis")(tokens, hypothesis.score, hypothesis.cumulative_logprob,
                                    finish_reason(hypothesis.ending), logprobs, parents));
    }
    return results;
  }

 private:
  static const SamplingParams& checked(nb::handle params) {
    const SamplingParams& values = read_params_without_text(params);
    if (values.logprob_count() > 0)
      throw InvalidRequest(values.logprobs > 0 ? "logprobs" : "logprob_token_ids",
                           "BeamSearch reports only the chosen tokens'; use LLM");
    if (values.logprobs_mode == LogprobsMode::processed)
      throw InvalidRequest("logprobs_mode", "BeamSearch reports raw ones; use LLM");
    return values;
  }

  BeamHooks hooks(bool has_stops) {
    if (!has_stops) return {};
    return {.on_token = [this](const BeamExtension& extension) {
      const nb::gil_scoped_acquire acquired;
      return static_cast<bool>(nb::bool_(stops_(extension.token.parent, extension.token.token)));
    }};
  }

  BeamSearch search_;
  nb::handle stops_;  // Borrowed for one step, so that no reference cycle hides from the collector.
  bool is_busy_ = false;
};

}  // namespace

void bind_sequences(nb::module_& module) {
  nb::class_<Sequence>(module, "Sequence")
      .def("__init__", start_sequence, "params"_a.none(), "prompt"_a.none(), "vocab_size"_a.none(),
           "eos_token_ids"_a.none())
      .def(
          "fork",
          [](Sequence& self, nb::handle index) {
            const BusyGuard guard(self.is_busy);
            return Sequence{self.reports, index.is_none() ? self.state.fork()
                                                          : self.state.fork(read<std::uint32_t>(
                                                                index, "sequence"))};
          },
          "index"_a.none())
      .def_prop_ro("finish_reason",
                   [](const Sequence& self) { return finish_reason(self.state.ending()); })
      .def_prop_ro("seed", [](const Sequence& self) { return self.state.seed(); });
  module.def("step_sequences", step_sequences, "logits"_a.none(), "sequences"_a, "mask"_a.none(),
             "wants_logprobs"_a);

  nb::class_<Beams>(module, "Beams")
      .def(nb::init<nb::handle, nb::handle, nb::handle, nb::handle, bool>(), "params"_a.none(),
           "prompt"_a.none(), "vocab_size"_a.none(), "eos_token_ids"_a.none(), "has_stops"_a)
      .def("step", &Beams::step, "logits"_a.none(), "mask"_a.none(), "is_normalized"_a,
           "stops"_a.none())
      .def("live_count", &Beams::live_count)
      .def("results", &Beams::results,
           nb::sig("def results(self) -> list[tokendraw._results.Hypothesis]"));
}

}  // namespace tokendraw::python
