// Turns a group's outputs into responses, whose tensors have the axes [line, beam, token]. Each
// sampled sequence is a line of its own, while a beam search is one line:
//
//   row 0, n = 2           line 0  [ sequence 0 | padding ]     whole() stacks all lines in one
//                          line 1  [ sequence 1 | padding ]     response, padded to the widest
//   row 1, beam_width = 2  line 2  [ beam 0     | beam 1  ]     and the longest.
//
// next() gives each line a response of its own: whenever it has new tokens if its row streams, and
// otherwise when its row ends. batch_index and sequence_index tell the client which line it is.
//
// The llmapi model has one line, and each of its responses holds all that has come so far.
#pragma once

#include <string>
#include <vector>

#include "server/service/call_statistics.h"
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
  bool finish_reason;  // These two are for the llmapi model.
  bool stop_reason;
  std::optional<TokenId> end_id;
};

class Responder {
 public:
  Responder(const InferRequest& request, std::vector<RowPlan> plans, const Engine& engine,
            std::unique_ptr<TimedCall> call);

  InferResponse whole(std::vector<Output> outputs);
  std::vector<InferResponse> next(RequestGroup::Chunk chunk);

  struct Line {
    std::size_t request;
    const RowPlan* plan;
    const Output* output;
    std::span<const SequenceOutput> sequences;
  };

 private:
  struct Progress {
    Output unsent;
    std::vector<double> logprob_sums;  // cum_log_probs is sent before a sequence ends, too.
  };

  void add_lines(std::size_t request, Output& output, std::vector<Line>& lines);
  void drop_end_token(const RowPlan& plan, SequenceOutput& sequence) const;
  InferResponse respond(std::span<const Line> lines) const;
  InferResponse respond_as_llmapi(const Output& output) const;
  std::string text_of(const Line& line, const SequenceOutput& sequence, bool has_prompt) const;
  void note_end(const Output& output);

  const ModelSpec& model_;
  std::vector<std::string> asked_;
  std::vector<RowPlan> plans_;
  std::vector<Progress> progress_;
  const Engine& engine_;
  std::unique_ptr<TimedCall> call_;
  std::size_t ended_rows_ = 0;
  Usage last_usage_;
};

}  // namespace tokendraw::server::triton
