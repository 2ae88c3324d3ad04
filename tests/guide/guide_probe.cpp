// Drives guides without a model, for scripts/conformance, scripts/bench and the Python tests. It
// reads JSON lines. The first is the vocabulary: each token's bytes as an array, empty for a
// special token. Each later one is {"kind", "guide", "choices"} with
//   "samples", "max_tokens", "seed": answers drawn from random logits, and
//   "texts": answers to try, each a text to take a byte at a time or a list of token ids.
// It replies {"error"} or {"samples": [{"text", "finish_reason"}], "accepts"}, with timings, and
// with "failure" if an answer could not go on. "timed" asks for the time of each token of "texts".
#include <algorithm>
#include <bit>
#include <chrono>
#include <iostream>
#include <nlohmann/json.hpp>
#include <random>

#include "guide/compiler.h"
#include "support/piece_tokenizer.h"
#include "tokendraw/error.h"

namespace tokendraw {
namespace {

using Json = nlohmann::json;
using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

class Prober {
 public:
  explicit Prober(const std::vector<std::string>& pieces)
      : tokenizer_(std::make_shared<test::PieceTokenizer>(pieces)),
        compiler_(tokenizer_),
        mask_(mask_words(pieces.size())) {
    for (TokenId id = 0; id < std::ssize(pieces); ++id) {
      const std::string& piece = pieces[id];
      if (piece.size() == 1) bytes_[piece[0]] = id;
      if (piece.size() == 1) singles_.push_back(id);
      if (piece.find_first_of("\"]}") != piece.npos) punctuated_.push_back(id);
      if (piece.size() == 1 && std::string_view("\"]}@.:/").find(piece) != piece.npos) {
        closers_.push_back(id);
      }
    }
  }

  Json answer(const Json& request) {
    GuidedDecoding guide{.guide = request.value("guide", ""),
                         .choices = request.value("choices", std::vector<std::string>{})};
    for (int kind = 0; kind <= static_cast<int>(GuidedDecoding::Kind::structural_tag); ++kind) {
      guide.kind = static_cast<GuidedDecoding::Kind>(kind);
      if (to_string(guide.kind) == request.at("kind").get<std::string>()) break;
    }
    const auto started = Clock::now();
    const auto start = compiler_.compile(guide);
    start->fork()->fill_mask(mask_);
    Json reply{{"first_mask_seconds", seconds_since(started)}};
    random_.seed(request.value("seed", 0));
    masks_ = 0;
    mask_seconds_ = 0;
    try {
      for (int i = 0; i < request.value("samples", 0); ++i) {
        reply["samples"].push_back(sample(*start->fork(), request.value("max_tokens", 1000)));
      }
    } catch (const InvalidRequest& error) {
      reply["failure"] = error.what();
    }
    for (const Json& text : request.value("texts", Json::array())) {
      std::vector<double> seconds;
      reply["accepts"].push_back(accepts(*start->fork(), tokens_of(text), seconds));
      if (request.value("timed", false)) reply["token_seconds"].push_back(seconds);
    }
    reply["masks"] = masks_;
    reply["mask_seconds"] = mask_seconds_;
    return reply;
  }

 private:
  bool allowed(TokenId id) const { return (mask_[id / 32] >> id % 32 & 1) != 0; }

  std::vector<TokenId> tokens_of(const Json& text) const {
    if (text.is_array()) return text;
    std::vector<TokenId> tokens;
    for (const char byte : text.get<std::string>()) tokens.push_back(bytes_.at(byte));
    return tokens;
  }

  bool accepts(Constraint& constraint, const std::vector<TokenId>& tokens,
               std::vector<double>& seconds) {
    for (const TokenId token : tokens) {
      const auto started = Clock::now();
      if (!constraint.fill_mask(mask_) || !allowed(token)) return false;
      constraint.accept(token);
      seconds.push_back(seconds_since(started));
    }
    return constraint.is_complete();
  }

  std::optional<TokenId> draw_among(const std::vector<TokenId>& tokens) {
    std::vector<TokenId> open;
    std::ranges::copy_if(tokens, std::back_inserter(open), [&](TokenId id) { return allowed(id); });
    if (open.empty()) return std::nullopt;
    return open[random_() % open.size()];
  }

  TokenId draw_any() {
    std::size_t count = 0;
    for (const std::uint32_t word : mask_) count += std::popcount(word);
    auto rank = static_cast<int>(random_() % count);
    std::size_t index = 0;
    for (; rank >= std::popcount(mask_[index]); ++index) rank -= std::popcount(mask_[index]);
    std::uint32_t word = mask_[index];
    for (; rank > 0; --rank) word &= word - 1;
    return static_cast<TokenId>(index * 32 + std::countr_zero(word));
  }

  // Flat logits would hardly ever close a string. So each step favours one group of tokens at
  // random: single bytes, tokens with JSON's punctuation, or, ever more often, those that close.
  Json sample(Constraint& constraint, int max_tokens) {
    std::string text;
    const double hurry = std::uniform_real_distribution(0.0, 0.3)(random_);
    for (int step = 0; step < max_tokens; ++step) {
      const auto started = Clock::now();
      const bool any = constraint.fill_mask(mask_);
      mask_seconds_ += seconds_since(started);
      ++masks_;
      const auto chance = [&](double p) { return std::bernoulli_distribution(p)(random_); };
      const bool closing = chance(std::min(hurry + 1.0 * step / max_tokens, 0.9));
      if (constraint.is_complete() && (closing || !any)) {
        return {{"text", text}, {"finish_reason", "stop"}};
      }
      if (!any)
        throw InvalidRequest("dead end",
                             "no token can follow " +
                                 Json(text).dump(-1, ' ', true, Json::error_handler_t::replace));
      std::optional<TokenId> token;
      if (closing) token = draw_among(closers_);
      if (!token && chance(0.5)) token = draw_among(chance(0.8) ? singles_ : punctuated_);
      if (!token) token = draw_any();
      const auto drawn = Clock::now();
      constraint.accept(*token);
      mask_seconds_ += seconds_since(drawn);
      text += tokenizer_->piece(*token);
    }
    return {{"text", ""}, {"finish_reason", "length"}};
  }

  std::shared_ptr<test::PieceTokenizer> tokenizer_;
  GuideCompiler compiler_;
  std::vector<std::uint32_t> mask_;
  std::map<char, TokenId> bytes_;
  std::vector<TokenId> singles_, punctuated_, closers_;
  std::mt19937_64 random_;
  std::size_t masks_ = 0;
  double mask_seconds_ = 0;
};

}  // namespace
}  // namespace tokendraw

int main() {
  using tokendraw::Json;
  std::string line;
  std::getline(std::cin, line);
  std::vector<std::string> pieces;
  for (const std::vector<char> bytes : Json::parse(line))
    pieces.emplace_back(bytes.begin(), bytes.end());
  tokendraw::Prober prober(pieces);
  while (std::getline(std::cin, line)) {
    Json reply;
    try {
      reply = prober.answer(Json::parse(line));
    } catch (const tokendraw::InvalidRequest& error) {
      reply = {{"error", error.what()}};
    }
    std::cout << reply << '\n' << std::flush;  // Throws if a finished text is not UTF-8.
  }
}
