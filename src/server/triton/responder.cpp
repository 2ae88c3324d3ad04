#include "server/triton/responder.h"

#include <algorithm>
#include <utility>

#include "server/triton/phases.h"
#include "server/triton/response_maker.h"
#include "text/detokenizer.h"

namespace tokendraw::server::triton {
namespace {

using Line = Responder::Line;
using Lines = std::span<const Line>;
using Records = std::span<const LogprobRecord>;

bool any_plan(Lines lines, bool RowPlan::* flag) {
  return std::ranges::any_of(lines, [&](const Line& line) { return line.plan->*flag; });
}

// Each beam of each line. Lines with fewer than the widest are padded with empty ones.
struct Beams {
  explicit Beams(Lines lines) {
    static const SequenceOutput kEmpty;
    std::size_t width = 0;
    for (const Line& line : lines) width = std::max(width, line.sequences.size());
    shape = {std::ssize(lines), static_cast<std::int64_t>(width)};
    for (const Line& line : lines) {
      for (std::size_t i = 0; i < width; ++i) {
        const bool is_real = i < line.sequences.size();
        all.push_back(
            {&line, is_real ? &line.sequences[i] : &kEmpty, is_real && line.plan->includes_input});
      }
    }
  }

  struct Beam {
    const Line* line;
    const SequenceOutput* sequence;
    bool has_prompt;
  };

  template <typename Get>
  auto map(Get get) const {
    std::vector<decltype(get(all.front()))> values;
    values.reserve(all.size());
    for (const Beam& beam : all) values.push_back(get(beam));
    return values;
  }

  Shape shape;
  std::vector<Beam> all;
};
using Beam = Beams::Beam;

void add_ids(ResponseMaker& maker, const Beams& beams, TokenId pad) {
  const auto ids = beams.map([](const Beam& beam) {
    std::vector<TokenId> line;
    if (beam.has_prompt) line = beam.line->output->prompt_token_ids;
    for (const TokenId id : beam.sequence->token_ids) line.push_back(id);
    return line;
  });
  maker.add_ragged("output_ids", beams.shape, ids, pad);
  maker.add_each("sequence_length", beams.shape, ids, [](const auto& line) { return line.size(); });
}

// Adds PREFIX_log_probs, and the likeliest tokens at each position if there are any.
void add_records(ResponseMaker& maker, const std::string& prefix, Shape shape,
                 const std::vector<Records>& series) {
  const std::int64_t length = ResponseMaker::longest(series);
  std::vector<std::vector<float>> chosen;
  std::vector<std::vector<TokenId>> top_ids;
  std::vector<std::vector<float>> top_logprobs;
  for (const Records records : series) {
    chosen.emplace_back();
    for (std::int64_t i = 0; i < length; ++i) {
      top_ids.emplace_back();
      top_logprobs.emplace_back();
      if (i >= std::ssize(records)) continue;
      chosen.back().push_back(records[i].logprob);
      for (const TokenLogprob& entry : records[i].top) {
        top_ids.back().push_back(entry.token);
        top_logprobs.back().push_back(entry.logprob);
      }
    }
  }
  shape.push_back(length);
  maker.add(prefix + "_log_probs", shape, chosen, -1);
  if (ResponseMaker::longest(top_ids) == 0) return;
  maker.add_ragged(prefix + "_top_ids", shape, top_ids, -1);
  maker.add_ragged(prefix + "_top_log_probs", shape, top_logprobs, -1);
}

void add_logits(ResponseMaker& maker, std::string_view name, Shape shape,
                const std::vector<std::span<const float>>& series, std::int64_t vocab_size) {
  const std::int64_t length = ResponseMaker::longest(series) / vocab_size;
  std::vector<std::span<const float>> rows;
  for (const std::span<const float> logits : series) {
    for (std::int64_t i = 0; i < length; ++i) {
      rows.push_back(i * vocab_size < std::ssize(logits)
                         ? logits.subspan(i * vocab_size, vocab_size)
                         : std::span<const float>());
    }
  }
  shape.push_back(length);
  shape.push_back(vocab_size);
  maker.add(name, std::move(shape), rows, 0);
}

// The gpt set's logprobs have the axes [line, token, beam].
void add_gpt_logprobs(ResponseMaker& maker, const Beams& beams) {
  if (!maker.wants("log_probs")) return;
  const auto series = beams.map([](const Beam& beam) { return Records(beam.sequence->logprobs); });
  const std::int64_t length = ResponseMaker::longest(series);
  const std::int64_t width = beams.shape[1];
  std::vector<std::vector<float>> steps(beams.shape[0] * length, std::vector<float>(width));
  for (std::int64_t i = 0; i < std::ssize(series); ++i) {
    for (std::int64_t token = 0; token < std::ssize(series[i]); ++token) {
      steps[i / width * length + token][i % width] = series[i][token].logprob;
    }
  }
  maker.add("log_probs", {beams.shape[0], length, width}, steps, 0);
}

void add_scores(ResponseMaker& maker, Lines lines, const Beams& beams, std::int64_t vocab_size) {
  if (any_plan(lines, &RowPlan::logprobs)) {
    maker.add_each("cum_log_probs", beams.shape, beams.all,
                   [](const Beam& beam) { return beam.sequence->cumulative_logprob.value_or(0); });
    add_records(maker, "output", beams.shape,
                beams.map([](const Beam& beam) { return Records(beam.sequence->logprobs); }));
    add_gpt_logprobs(maker, beams);
  }
  if (any_plan(lines, &RowPlan::generation_logits)) {
    const auto series =
        beams.map([](const Beam& beam) { return std::span(beam.sequence->generation_logits); });
    add_logits(maker, "generation_logits", beams.shape, series, vocab_size);
  }
  std::vector<Records> records;
  std::vector<std::span<const float>> logits;
  for (const Line& line : lines) {
    records.emplace_back(line.output->prompt_logprobs);
    logits.emplace_back(line.output->context_logits);
  }
  if (ResponseMaker::longest(records) > 0) add_records(maker, "prompt", {beams.shape[0]}, records);
  if (ResponseMaker::longest(logits) > 0) {
    add_logits(maker, "context_logits", {beams.shape[0]}, logits, vocab_size);
  }
}

double share(std::size_t part, std::size_t whole) {
  return static_cast<double>(part) / static_cast<double>(std::max<std::size_t>(whole, 1));
}

void add_usage(ResponseMaker& maker, Lines lines) {
  const auto add = [&](std::string_view name, auto get) {
    maker.add_column(name, lines,
                     [&](const Line& line) { return std::invoke(get, line.output->usage); });
  };
  if (any_plan(lines, &RowPlan::num_input_tokens)) add("num_input_tokens", &Usage::prompt_tokens);
  if (any_plan(lines, &RowPlan::num_output_tokens)) {
    add("num_output_tokens", &Usage::completion_tokens);
  }
  if (!any_plan(lines, &RowPlan::perf_metrics)) return;

  // The cache has no blocks, so each token counts as one.
  const auto held = [](const Usage& usage) {
    return usage.prompt_tokens + usage.completion_tokens;
  };
  add("kv_cache_alloc_total_blocks", held);
  add("kv_cache_reused_blocks", &Usage::cached_prompt_tokens);
  add("kv_cache_reused_block", &Usage::cached_prompt_tokens);
  add("kv_cache_missed_block",
      [](const Usage& usage) { return usage.prompt_tokens - usage.cached_prompt_tokens; });
  add("kv_cache_hit_rate",
      [](const Usage& usage) { return share(usage.cached_prompt_tokens, usage.prompt_tokens); });
  add("kv_cache_alloc_new_blocks",
      [&](const Usage& usage) { return held(usage) - usage.cached_prompt_tokens; });
  const auto add_time = [&](std::string_view name, Usage::Time Usage::* time) {
    add(name, [&](const Usage& usage) {
      return std::chrono::nanoseconds((usage.*time).time_since_epoch()).count();
    });
  };
  add_time("arrival_time_ns", &Usage::arrived);
  add_time("first_scheduled_time_ns", &Usage::first_scheduled);
  add_time("first_token_time_ns", &Usage::first_token);
  add_time("last_token_time_ns", &Usage::last_token);
  add("total_draft_tokens", &Usage::drafted_tokens);
  add("total_accepted_draft_tokens", &Usage::accepted_tokens);
  add("acceptance_rate",
      [](const Usage& usage) { return share(usage.accepted_tokens, usage.drafted_tokens); });
}

// The llmapi model writes Python's None for a reason that there is not.
std::string stop_reason_text(const SequenceOutput& sequence) {
  if (const auto* text = std::get_if<std::string>(&sequence.stop_reason)) return *text;
  const auto* token = std::get_if<TokenId>(&sequence.stop_reason);
  return token ? std::to_string(*token) : "None";
}

double logprob_so_far(const SequenceOutput& sequence) {
  double sum = 0;
  for (const LogprobRecord& record : sequence.logprobs) sum += record.logprob;
  return sequence.cumulative_logprob.value_or(sum);
}

}  // namespace

RowPlan::RowPlan(const Fields& row, const SamplingParams& params)
    : sequences(params.n.value_or(1)),
      is_beam_search(params.use_beam_search == true),
      streams(row.stream == true),
      includes_input(!streams && row.exclude_input != true),
      keeps_stop(params.include_stop_str_in_output == true),
      prints_end_token(keeps_stop && !params.guided_decoding),
      skips_special_tokens(params.skip_special_tokens != false),
      has_text(params.detokenize != false),
      logprobs(params.logprob_count().has_value()),
      generation_logits(params.return_generation_logits == true),
      perf_metrics(row.return_perf_metrics == true),
      num_input_tokens(row.return_num_input_tokens == true),
      num_output_tokens(row.return_num_output_tokens == true),
      finish_reason(row.return_finish_reason == true),
      stop_reason(row.return_stop_reason == true),
      end_id(params.end_id) {}

void RowPlan::generate_nothing() {
  sequences = 1;
  is_beam_search = logprobs = generation_logits = false;
}

Responder::Responder(const InferRequest& request, std::vector<RowPlan> plans, const Engine& engine,
                     std::unique_ptr<TimedCall> call)
    : model_(*request.model),
      asked_(request.outputs),
      plans_(std::move(plans)),
      progress_(plans_.size()),
      engine_(engine),
      call_(std::move(call)) {}

void Responder::note_end(const Output& output) {
  if (output.usage.last_token >= last_usage_.last_token) last_usage_ = output.usage;
  if (++ended_rows_ == plans_.size()) call_->succeed(ended_rows_, last_usage_);
}

InferResponse Responder::whole(std::vector<Output> outputs) {
  for (const Output& output : outputs) note_end(output);
  if (model_.kind == ModelKind::llmapi) return respond_as_llmapi(outputs.front());
  std::vector<Line> lines;
  for (std::size_t i = 0; i < outputs.size(); ++i) add_lines(i, outputs[i], lines);
  return respond(lines);
}

std::vector<InferResponse> Responder::next(RequestGroup::Chunk chunk) {
  Output& unsent = progress_[chunk.request].unsent;
  const bool has_tokens = !chunk.output.outputs.empty();
  unsent.append(std::move(chunk.output));
  if (!unsent.finished && (!plans_[chunk.request].streams || !has_tokens)) return {};
  if (unsent.finished) note_end(unsent);
  if (model_.kind == ModelKind::llmapi) return {respond_as_llmapi(unsent)};

  Output output = std::exchange(unsent, {});
  std::vector<Line> lines;
  add_lines(chunk.request, output, lines);
  std::vector<InferResponse> responses;
  responses.reserve(lines.size());
  for (const Line& line : lines) responses.push_back(respond({&line, 1}));
  return responses;
}

void Responder::add_lines(std::size_t request, Output& output, std::vector<Line>& lines) {
  const RowPlan& plan = plans_[request];
  if (plan.is_beam_search) {  // A beam keeps its place, whether or not it has new tokens.
    std::vector<SequenceOutput> beams(plan.sequences);
    for (std::size_t i = 0; i < beams.size(); ++i) beams[i].index = i;
    for (SequenceOutput& beam : output.outputs) std::swap(beams.at(beam.index), beam);
    output.outputs = std::move(beams);
  }
  std::vector<double>& sums = progress_[request].logprob_sums;
  sums.resize(plan.sequences);
  for (SequenceOutput& sequence : output.outputs) {
    for (const LogprobRecord& record : sequence.logprobs) sums[sequence.index] += record.logprob;
    if (!sequence.cumulative_logprob) sequence.cumulative_logprob = sums[sequence.index];
    drop_end_token(plan, sequence);
    if (!plan.is_beam_search) lines.push_back({request, &plan, &output, {&sequence, 1}});
  }
  if (plan.is_beam_search) lines.push_back({request, &plan, &output, output.outputs});
}

// As upstream, EOS is no part of the output. It can only be the last bytes of the text.
void Responder::drop_end_token(const RowPlan& plan, SequenceOutput& sequence) const {
  if (sequence.finish_reason != FinishReason::stop || sequence.token_ids.empty()) return;
  const bool is_eos = std::holds_alternative<std::monostate>(sequence.stop_reason);
  const bool is_stop_token = std::holds_alternative<TokenId>(sequence.stop_reason);
  if (!is_eos && (!is_stop_token || plan.keeps_stop)) return;

  const Tokenizer& tokenizer = engine_.tokenizer();
  const TokenId last = sequence.token_ids.back();
  const bool is_hidden = plan.skips_special_tokens && tokenizer.is_special(last);
  if (plan.prints_end_token && !is_hidden && sequence.text.ends_with(tokenizer.piece(last))) {
    sequence.text.resize(sequence.text.size() - tokenizer.piece(last).size());
  }
  sequence.token_ids.pop_back();
  if (plan.logprobs) sequence.logprobs.pop_back();
  if (plan.generation_logits) {
    sequence.generation_logits.resize(sequence.token_ids.size() * engine_.limits().vocab_size);
  }
}

std::string Responder::text_of(const Line& line, const SequenceOutput& sequence,
                               bool has_prompt) const {
  if (!has_prompt || !line.plan->has_text) return sequence.text;
  return detokenize(engine_.tokenizer(), line.output->whole_prompt(),
                    line.plan->skips_special_tokens) +
         sequence.text;
}

InferResponse Responder::respond_as_llmapi(const Output& output) const {
  const RowPlan& plan = plans_.front();
  const Line line{0, &plan, &output, output.outputs};
  ResponseMaker maker(model_, asked_);
  const auto add_texts = [&](std::string_view name, bool is_usual, auto get) {
    if (!maker.wants(name, is_usual)) return;
    std::vector<std::string> texts(plan.sequences);
    for (const SequenceOutput& sequence : output.outputs) texts.at(sequence.index) = get(sequence);
    maker.add_strings(name, texts);
  };
  add_texts("text_output", true,
            [&](const auto& sequence) { return text_of(line, sequence, plan.includes_input); });
  add_texts("finish_reason", plan.finish_reason, [](const SequenceOutput& sequence) {
    return sequence.finish_reason ? std::string(to_string(*sequence.finish_reason)) : "None";
  });
  add_texts("stop_reason", plan.stop_reason, stop_reason_text);
  if (plan.logprobs) {
    std::vector<double> sums(plan.sequences);
    for (const SequenceOutput& sequence : output.outputs)
      sums.at(sequence.index) = logprob_so_far(sequence);
    maker.add_each("cumulative_logprob", {std::ssize(sums)}, sums, std::identity());
  }
  add_usage(maker, {&line, 1});
  return maker.take();
}

InferResponse Responder::respond(Lines lines) const {
  ResponseMaker maker(model_, asked_);
  const Beams beams(lines);
  const bool is_text = model_.kind == ModelKind::text;
  if (maker.wants("text_output", is_text)) {
    maker.add_strings("text_output", beams.map([&](const Beam& beam) {
      return text_of(*beam.line, *beam.sequence, beam.has_prompt);
    }));
  }
  const bool are_ids_usual = !is_text || !any_plan(lines, &RowPlan::has_text);
  if (maker.wants("output_ids", are_ids_usual) || maker.wants("sequence_length", are_ids_usual)) {
    const TokenId eos = engine_.tokenizer().info().eos_id.value_or(0);
    add_ids(maker, beams, model_.is_gpt() ? lines.front().plan->end_id.value_or(eos) : -1);
  }
  maker.add_strings("finish_reason", beams.map([](const Beam& beam) {
    const auto& reason = beam.sequence->finish_reason;
    return std::string(reason ? to_string(*reason) : "");
  }));

  const auto samples = [](const Line& line) {
    return line.output->strategy != Strategy::greedy && !line.plan->is_beam_search;
  };
  if (maker.wants("output_seed", std::ranges::any_of(lines, samples))) {
    maker.add_column("output_seed", lines, [](const Line& line) { return line.output->seed; });
  }
  if (maker.wants("batch_index", plans_.size() > 1)) {
    maker.add_column("batch_index", lines, [](const Line& line) { return line.request; });
  }
  const auto has_siblings = [](const Line& line) {
    return line.sequences.size() < line.plan->sequences;
  };
  if (maker.wants("sequence_index", std::ranges::any_of(lines, has_siblings))) {
    maker.add_column("sequence_index", lines,
                     [](const Line& line) { return line.sequences.front().index; });
  }
  add_scores(maker, lines, beams, static_cast<std::int64_t>(engine_.limits().vocab_size));
  add_usage(maker, lines);
  InferResponse response = maker.take();
  add_phase_output(engine_, *lines.front().output, response);
  return response;
}

}  // namespace tokendraw::server::triton
