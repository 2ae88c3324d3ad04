#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "support/piece_tokenizer.h"
#include "support/scripted_model.h"
#include "tokendraw/engine.h"
#include "tokendraw/error.h"

namespace tokendraw::test {

using Tokens = std::vector<TokenId>;
using Strings = std::vector<std::string>;

inline constexpr float kInf = std::numeric_limits<float>::infinity();

inline std::shared_ptr<PieceTokenizer> pieces(Strings list, const PieceOptions& options = {}) {
  return std::make_shared<PieceTokenizer>(std::move(list), options);
}

// "a", "b" and so on.
inline std::shared_ptr<PieceTokenizer> letters(std::size_t count, Tokens eos_ids = {}) {
  Strings list;
  while (list.size() < count) list.emplace_back(1, static_cast<char>('a' + list.size()));
  return pieces(list, {.eos_ids = std::move(eos_ids)});
}

inline std::vector<float> logs(std::vector<float> probs) {
  for (float& p : probs) p = std::log(p);
  return probs;
}

inline Tokens counting(std::size_t length, TokenId modulus, TokenId first = 0) {
  Tokens tokens(length);
  for (TokenId& token : tokens) token = first++ % modulus;
  return tokens;
}

// Drafts that are priced by the clock make the number of passes vary, so a test must ask for them.
enum class Drafts { only_fixed, priced };

// An engine over a scripted model. A limit of 0 is a roomy one.
struct Rig {
  Rig(const std::shared_ptr<PieceTokenizer>& tokenizer, NextLogits logits, ModelLimits limits = {},
      EngineOptions options = {}, Drafts drafts = Drafts::only_fixed)
      : model(std::make_shared<ScriptedModel>(filled(limits, tokenizer->info().size),
                                              std::move(logits))),
        engine(model, tokenizer, with(drafts, std::move(options))) {}
  Rig(const Rig&) = delete;
  ~Rig() { model->resume(); }

  static EngineOptions with(Drafts drafts, EngineOptions options) {
    if (drafts == Drafts::only_fixed && !options.fixed_draft_len) options.max_draft_len = 0;
    return options;
  }

  static ModelLimits filled(ModelLimits limits, std::size_t vocab_size) {
    const ModelLimits roomy = roomy_limits(vocab_size);
    for (const auto limit :
         {&ModelLimits::vocab_size, &ModelLimits::max_seq_len, &ModelLimits::cache_tokens,
          &ModelLimits::max_sequences, &ModelLimits::max_batch_tokens}) {
      if (limits.*limit == 0) limits.*limit = roomy.*limit;
    }
    return limits;
  }

  Generation submit(const SamplingParams& params, Tokens prompt = {0}) {
    return engine.submit({.prompt = std::move(prompt), .params = params});
  }

  Output run(Request request) { return engine.submit(std::move(request)).wait(); }
  Output run(const SamplingParams& params, Tokens prompt = {0}) {
    return submit(params, std::move(prompt)).wait();
  }

  SequenceOutput first(const SamplingParams& params, Tokens prompt = {0}) {
    return run(params, std::move(prompt)).outputs.at(0);
  }

  Tokens tokens(const SamplingParams& params, Tokens prompt = {0}) {
    return first(params, std::move(prompt)).token_ids;
  }

  // The field for which submit() refuses a request.
  std::string refused(Request request) {
    try {
      engine.submit(std::move(request));
    } catch (const InvalidRequest& error) {
      return error.field();
    }
    return "accepted";
  }
  std::string refused(const SamplingParams& params, Tokens prompt = {0}) {
    return refused({.prompt = std::move(prompt), .params = params});
  }

  // Takes what is new after each forward pass.
  std::vector<Output> stream(Request request);

  // Blocks the loop inside a request of one pass, so that all that is submitted before the model
  // resumes or steps arrives together.
  Generation hold() {
    model->pause();
    Generation holder = submit({.max_tokens = 1});
    model->wait_until_blocked();
    return holder;
  }

  // Lets passes through, and waits until the engine is at the next.
  void advance(std::size_t passes = 1) {
    model->step(passes);
    model->wait_until_blocked();
  }

  void expect_nothing_held() const {
    const EngineStats stats = engine.stats();
    EXPECT_EQ(stats.running_requests + stats.waiting_requests, 0U);
    EXPECT_EQ(stats.cache_tokens_held, 0U);
    // An idle engine parks what it can, at a moment of its own.
    if (model->parking_bytes > 0) return;
    EXPECT_EQ(stats.cache_tokens_reusable, model->counts().cells_held);
  }

  std::shared_ptr<ScriptedModel> model;
  Engine engine;
};

inline std::vector<Output> Rig::stream(Request request) {
  model->pause();
  // An endless neighbour gives the engine a next pass to block at.
  Generation neighbour = submit({.ignore_eos = true});
  model->wait_until_blocked();
  Generation generation = engine.submit(std::move(request));
  std::vector<Output> stream;
  while (stream.empty() || !stream.back().finished) {
    advance();
    if (auto piece = generation.poll()) stream.push_back(std::move(*piece));
  }
  neighbour.cancel();
  model->resume();
  neighbour.wait();
  return stream;
}

inline Output joined(std::vector<Output> stream) {
  Output whole;
  for (Output& piece : stream) whole.append(std::move(piece));
  return whole;
}

// The texts that a stream sent for one output, without the empty ones.
inline Strings texts(const std::vector<Output>& stream, std::size_t index = 0) {
  Strings sent;
  for (const Output& piece : stream) {
    for (const SequenceOutput& output : piece.outputs) {
      if (output.index == index && !output.text.empty()) sent.push_back(output.text);
    }
  }
  return sent;
}

}  // namespace tokendraw::test
