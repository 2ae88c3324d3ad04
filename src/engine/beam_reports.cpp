#include "engine/beam_reports.h"

#include <utility>

#include "decode/named_logprobs.h"
#include "engine/prompt_scores.h"

namespace tokendraw::engine {

BeamReports::BeamReports(const PreparedRequest& prepared, const Constraint* constraint)
    : prepared_(prepared),
      processed_(prepared.params.logprobs &&
                 prepared.params.logprobs_mode == LogprobsMode::processed),
      start_(prepared) {
  if (processed_ || start_.needs_grammar()) {
    states_.emplace_back(prepared.params, prepared.text_prompt(), prepared.vocabulary,
                         constraint ? constraint->fork() : nullptr);
  }
}

BeamHooks BeamReports::hooks() {
  BeamHooks hooks{.logits_processors = prepared_.logits_processors,
                  .on_token = [this](const BeamExtension& next) { return on_token(next); }};
  if (processed_) {
    hooks.logits_processors.emplace_back([this](auto, auto, std::span<float> row) {
      processed_rows_.insert(processed_rows_.end(), row.begin(), row.end());
    });
  }
  return hooks;
}

const BeamReports::Report& BeamReports::report_of(const BeamToken& token) {
  return *std::any_cast<const std::shared_ptr<Report>&>(token.data);
}

bool BeamReports::can_send(std::span<const BeamToken> prefix) {
  return !prefix.empty() && !report_of(prefix.back()).sequence_text.is_undecided();
}

bool BeamReports::on_token(const BeamExtension& extension) {
  BeamToken& token = extension.token;
  const auto report = std::make_shared<Report>(
      extension.previous ? report_of(*extension.previous).sequence_text : start_);
  if (needs_grammar()) report->sequence_text.follow(*states_[token.parent].constraint());
  const auto completes = [&] {
    const std::unique_ptr<Constraint> grammar = states_[token.parent].constraint()->fork();
    grammar->accept(token.token);
    return grammar->is_complete();
  };
  report->stop =
      report->sequence_text.push(token.token, extension.ending, completes, report->released);
  report->record.token = token.token;
  token.data = report;
  fresh_.push_back({report, token.parent, token.score});
  return report->stop != nullptr;
}

RowStatus BeamReports::after_step(const Pass& pass, const LogitsView& logits,
                                  std::span<const std::size_t> rows,
                                  std::span<const BeamNode> live) {
  std::erase_if(fresh_, [](const Fresh& fresh) { return fresh.report.use_count() == 1; });
  RowStatus status = RowStatus::ok;
  if (processed_) {
    status = score_processed(pass);
  } else if (const auto top_count = prepared_.params.logprobs) {
    std::vector<ScoredToken> tokens;
    tokens.reserve(fresh_.size());
    for (const Fresh& fresh : fresh_) tokens.push_back({rows[fresh.parent], &fresh.report->record});
    status =
        score_tokens(pass, logits, tokens, *top_count, decode::named_logprobs_of(prepared_.params));
  }
  if (prepared_.params.return_generation_logits.value_or(false)) copy_logits(logits, rows);
  fresh_.clear();

  if (!states_.empty()) {
    const std::vector<SequenceState> parents = std::exchange(states_, {});
    for (const BeamNode& beam : live) {
      states_.emplace_back(parents[beam.parent].fork()).accept(beam.token);
    }
  }
  return status;
}

// A beam's processed logprobs are the scores that it adds up, which are not renormalised.
RowStatus BeamReports::score_processed(const Pass& pass) {
  const LogitsView logprobs{.data = processed_rows_.data(),
                            .rows = states_.size(),
                            .vocab_size = prepared_.vocabulary.size};
  std::vector<TokenLogprob> named = decode::named_logprobs_of(prepared_.params);
  for (const Fresh& fresh : fresh_) {
    LogprobRecord& record = fresh.report->record;
    record.top.resize(*prepared_.params.logprobs);
    const RowParams row{.edits = states_[fresh.parent].next_row().edits,
                        .logits_row = fresh.parent,
                        .forced_token = record.token,
                        .logprobs = LogprobsMode::processed,
                        .top_logprobs = record.top,
                        .named_logprobs = named};
    RowResult result;
    pass.sample(logprobs, {&row, 1}, {&result, 1});
    if (result.status != RowStatus::ok) return result.status;
    record.logprob = fresh.score;
    record.rank = result.rank;
    record.top.resize(result.top_count);
    record.named_count = decode::append_named(record.top, named);
    for (TokenLogprob& entry : record.top) {
      entry.logprob = (entry.logprob - result.logprob) + fresh.score;
    }
  }
  processed_rows_.clear();
  return RowStatus::ok;
}

void BeamReports::copy_logits(const LogitsView& logits, std::span<const std::size_t> rows) {
  std::vector<std::shared_ptr<const std::vector<float>>> copies(rows.size());
  for (const Fresh& fresh : fresh_) {
    auto& copy = copies[fresh.parent];
    const auto* row = static_cast<const float*>(logits.row(rows[fresh.parent]));
    if (!copy) copy = std::make_shared<const std::vector<float>>(row, row + logits.vocab_size);
    fresh.report->logits = copy;
  }
}

void BeamReports::append(std::span<const BeamToken> tokens, SequenceOutput& output) const {
  for (const BeamToken& token : tokens) {
    const Report& report = report_of(token);
    output.token_ids.push_back(token.token);
    output.text += report.released.text;
    output.reasoning += report.released.reasoning;
    output.reasoning_tokens += report.released.reasoning_tokens;
    if (prepared_.params.logprobs) {
      output.logprobs.push_back(report.record);
      output.token_texts.push_back(report.sequence_text.token_text());
    }
    if (!report.logits) continue;
    std::vector<float>& logits = output.generation_logits;
    logits.insert(logits.end(), report.logits->begin(), report.logits->end());
  }
}

void BeamReports::end(const Hypothesis& hypothesis, SequenceOutput& output) const {
  output.cumulative_logprob = hypothesis.cumulative_logprob;
  output.beam_score = hypothesis.score;
  if (hypothesis.tokens.empty()) return set_ending(output, hypothesis.ending, 0, nullptr);
  const Report& last = report_of(hypothesis.tokens.back());
  SequenceText(last.sequence_text).finish(output);
  set_ending(output, hypothesis.ending, hypothesis.tokens.back().token, last.stop);
}

}  // namespace tokendraw::engine
