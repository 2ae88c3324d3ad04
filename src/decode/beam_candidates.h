// The candidates of one step of beam search. The kernel sorts the best few of each beam's row, and
// a heap with one cursor for each beam merges those lists, only as far as they are asked for.
//
//   beam 0, sum -1.0:   -0.2  [-1.5]  -3.0        next() has given -1.2.
//   beam 1, sum -1.4:  [-0.1]  -2.4   -2.6        It gives -1.5 now, then -2.5.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "tokendraw/beam_search.h"

namespace tokendraw::decode {

class BeamCandidates {
 public:
  struct Ranked {
    std::size_t parent;
    Candidate candidate;
  };

  // Changes the log-probabilities of one beam.
  using Processor = std::function<void(std::size_t beam, std::span<float> logprobs)>;

  // Starts a step that wants at most `per_beam` candidates from each beam. Then add the beams.
  void reset(std::size_t beam_count, std::size_t per_beam);
  void add_beam(const RowEdits& edits, std::size_t logits_row, bool is_normalized);

  // The kernel does it all in one call.
  void find(Sampler& sampler, const LogitsView& logits);

  // The slow way, a copy of each row at a time, for when `process` must see all of it.
  void find_processed(Sampler& sampler, const LogitsView& logits, const Processor& process);

  // The status of the first row that failed. A row with no token left only drops out.
  RowStatus status() const;

  // Orders the candidates by their parent's sum + their score + diversity_rate * the parent's rank.
  // In a tie the better parent comes first, then the lower id.
  void rank(std::span<const BeamNode> parents, double diversity_rate);
  std::optional<Ranked> next();
  std::vector<Ranked> peek(std::size_t count);  // What next() would give, and still will.

 private:
  // A beam's best candidate that next() has not yet given.
  struct Cursor {
    double key;
    double parent_key;
    std::size_t parent;
    std::size_t place;

    bool operator<(const Cursor& other) const {
      return key != other.key ? key < other.key : parent > other.parent;
    }
  };

  void push(double parent_key, std::size_t parent, std::size_t place);

  std::size_t per_beam_ = 0;
  std::vector<Candidate> storage_;
  std::vector<CandidateRow> rows_;
  std::vector<CandidateResult> results_;
  std::vector<Cursor> heap_;
  std::vector<float> logprobs_;
  std::vector<float> scores_;
};

}  // namespace tokendraw::decode
