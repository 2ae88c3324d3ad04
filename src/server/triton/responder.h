#pragma once

#include <string>
#include <vector>

#include "server/service/request_group.h"
#include "server/triton/messages.h"

namespace tokendraw::server::triton {

// What the responses to one row of a batch hold.
struct RowPlan {
  RowPlan(const Fields& row, const SamplingParams& params);

  void generate_nothing();  // For a context phase, which has one response with one sequence.

  std::size_t sequences;
  bool is_beam_search;
  bool streams;
  bool includes_input;
  bool keeps_stop;
  bool prints_end_token;
  bool skips_special_tokens;
  bool has_text;
  bool logprobs;
  bool generation_logits;
  bool perf_metrics;
  bool num_input_tokens;
  bool num_output_tokens;
};

// Turns a group's outputs into responses. On a stream, each row of the batch has its own, and so
// has each sampled sequence, while beams go together. A unary reply stacks those along the batch
// axis.
class Responder {
 public:
  Responder(const InferRequest& request, std::vector<RowPlan> plans, const Engine& engine);

  InferResponse whole(std::vector<Output> outputs);
  std::vector<InferResponse> next(RequestGroup::Chunk piece);

  // One row of a response.
  struct Line {
    std::size_t request;
    const RowPlan* plan;
    const Output* output;
    std::span<const SequenceOutput> sequences;
  };

 private:
  struct Progress {
    Output unsent;
    std::vector<double> logprob_sums;
  };

  void add_lines(std::size_t request, Output& output, std::vector<Line>& lines);
  void drop_end_token(const RowPlan& plan, SequenceOutput& sequence) const;
  InferResponse respond(std::span<const Line> lines) const;

  const ModelSpec& model_;
  std::vector<std::string> asked_;
  std::vector<RowPlan> plans_;
  std::vector<Progress> progress_;
  const Engine& engine_;
};

}  // namespace tokendraw::server::triton
