// Keeps, with each token of a beam search, what the caller will be shown of it: its text, its
// logprob record and its row of logits. They are freed when its last hypothesis is.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/pass.h"
#include "engine/sequence_text.h"

namespace tokendraw::engine {

class BeamReports {
 public:
  // `constraint` may be null.
  BeamReports(const PreparedRequest& prepared, const Constraint* constraint);
  BeamReports(const BeamReports&) = delete;

  BeamHooks hooks();

  // Completes the reports of the tokens that the step kept. The arguments are that step's.
  RowStatus after_step(const Pass& pass, const LogitsView& logits,
                       std::span<const std::size_t> rows, std::span<const BeamNode> live);

  // Whether the hooks may ask the guide about the position after a candidate.
  bool needs_grammar() const { return start_.needs_grammar(); }

  // False while the tokens may yet turn out to open reasoning.
  static bool can_send(std::span<const BeamToken> prefix);

  void append(std::span<const BeamToken> tokens, SequenceOutput& output) const;

  // Adds the text that was held back, the reasons and the scores.
  void end(const Hypothesis& hypothesis, SequenceOutput& output) const;

 private:
  struct Report {
    SequenceText sequence_text;  // After this token.
    SequenceOutput released;     // The text and the reasoning that this token made final.
    const std::string* stop = nullptr;
    LogprobRecord record;
    std::shared_ptr<const std::vector<float>> logits;
  };

  struct Fresh {
    std::shared_ptr<Report> report;
    std::size_t parent;
    float score;
  };

  static const Report& report_of(const BeamToken& token);
  bool on_token(const BeamExtension& extension);
  RowStatus score_processed(const Pass& pass);
  void copy_logits(const LogitsView& logits, std::span<const std::size_t> rows);

  const PreparedRequest& prepared_;
  const bool processed_;
  SequenceText start_;
  std::vector<Fresh> fresh_;  // Made in this step.

  // BeamSearch does not expose its beams' states, so they are mirrored here when a report needs
  // them.
  std::vector<SequenceState> states_;
  std::vector<float> processed_rows_;  // Each live beam's, after the logits processors.
};

}  // namespace tokendraw::engine
