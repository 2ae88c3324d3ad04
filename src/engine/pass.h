// What requests work with after a forward pass: its logits, the sampler, and the batch of draws.
#pragma once

#include <chrono>
#include <vector>

#include "tokendraw/engine.h"
#include "tokendraw/sampler.h"

namespace tokendraw::engine {

class ActiveRequest;

// Adds the time that it lives to a total.
class Stopwatch {
 public:
  explicit Stopwatch(double& seconds) : seconds_(seconds) {}
  Stopwatch(const Stopwatch&) = delete;
  ~Stopwatch() {
    seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  double& seconds_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// The draws of many requests, for one call of the sampler.
struct Draws {
  struct Owner {
    ActiveRequest* request;
    std::size_t sequence;
  };
  std::vector<RowParams> rows;
  std::vector<Owner> owners;
};

struct Pass {
  LogitsView logits;
  Sampler& sampler;
  Draws& draws;
  EngineStats& stats;

  std::span<const float> row(std::size_t index) const {
    return {static_cast<const float*>(logits.row(index)), logits.vocab_size};
  }

  Pass over(const LogitsView& other) const { return {other, sampler, draws, stats}; }

  void sample(const LogitsView& from, std::span<const RowParams> rows,
              std::span<RowResult> results) const {
    const Stopwatch watch(stats.sampler_seconds);
    sampler.sample(from, rows, results);
  }
};

}  // namespace tokendraw::engine
