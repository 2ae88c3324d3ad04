// All of Model over libllama but the forward pass: the account of each sequence in a Context, and
// the calls that share, cut, park and hand over sequences. It checks what libllama does not.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <vector>

#include "llama/context.h"
#include "llama/context_plan.h"
#include "llama/positions.h"
#include "llama/reach.h"

namespace tokendraw::llama {

class SequenceCache : public Model {
 public:
  const ModelLimits& limits() const final { return plan_.limits; }

  void share(SequenceId from, SequenceId to, std::size_t length) final;
  void truncate(SequenceId sequence, std::size_t length) final;

  std::size_t resumable(SequenceId sequence, std::size_t length) final;
  std::string checkpoint(SequenceId sequence) final;
  void resume(SequenceId sequence, std::string_view checkpoint) final;

  std::size_t parking_limit(std::size_t parked) final;
  std::string park(SequenceId sequence, std::size_t begin, std::size_t end, SequenceId spare) final;
  void unpark(SequenceId sequence, std::string_view state, std::size_t length,
              SequenceId spare) final;

  StateFormat state_format() final;
  std::string save(SequenceId sequence) final;
  void restore(SequenceId to, std::string_view state, std::size_t length, SequenceId from,
               std::size_t shared) final;

 protected:
  SequenceCache(Weights weights, const std::filesystem::path& file, const ContextPlan& plan);

  const CacheLayout& layout() const { return plan_.layout; }
  std::size_t length_of(SequenceId sequence) const;
  std::size_t shared_cells(SequenceId one, SequenceId other) const;
  bool ends_at(SequenceId sequence, std::size_t length) const;  // In libllama's own account.

  void extend(SequenceId sequence, std::size_t length);
  void cut(SequenceId sequence, std::size_t length);
  void update_reach(SequenceId sequence);

  // It can go on from its end, and if the model forgets, from nowhere before.
  void set_whole(SequenceId sequence);

  // It cannot go on until a checkpoint is loaded.
  void lose(SequenceId sequence);

  // To call each time that libllama has no room for some more tokens. It returns false once nothing
  // more can be done.
  std::function<bool()> room_maker(std::size_t tokens);

  const Weights weights_;
  const ContextPlan plan_;
  Context context_;
  std::vector<Reach> reaches_;  // By sequence.
  std::vector<Positions> positions_;

 private:
  using Clock = std::chrono::steady_clock;

  // libllama does not say which cache cells two sequences share, so each cell gets a number when
  // its token is added, and sharing copies the numbers. Equal numbers form a common prefix:
  //
  //   sequence 0   0 1 2 3 6
  //   sequence 1   0 1 2 4 5 7     shares three cells with sequence 0
  using Cells = std::vector<std::uint32_t>;

  void drop_recurrent_state(SequenceId sequence);
  std::string state_of(SequenceId sequence, Part part);
  void load(SequenceId to, std::string_view state, Part part, std::size_t tokens);
  std::size_t cells_needed() const;
  bool trim_windows();

  const std::filesystem::path file_;
  std::vector<Cells> cells_;
  std::uint32_t next_cell_ = 0;
  std::size_t room_ = 0;  // Bytes that were free or parked at the last check.
  Clock::time_point next_memory_check_;
};

}  // namespace tokendraw::llama
