#include "cli/chat/chat_printer.h"

#include <spdlog/fmt/fmt.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "cli/console.h"

namespace tokendraw::cli {
namespace {

struct Band {
  double least;
  std::string_view style;
  std::string_view label;
};

// The terminal's own colours, which suit its background: cyan, yellow, red and reversed red. No two
// neighbours are red and green.
constexpr std::array<Band, 5> kBands{{
    {0.9, "", "90% or more"},
    {0.5, "36", "50%"},
    {0.2, "33", "20%"},
    {0.05, "31", "5%"},
    {0, "7;31", "less"},
}};

void print_part(std::string_view text, bool is_reasoning, std::string_view style = "") {
  if (is_reasoning) {
    print_aside(text, fmt::format("{}{}{}", kDim, style.empty() ? "" : ";", style));
  } else {
    print(defuse(text), style);  // In a pipe too, which may well end in `tee`.
  }
}

}  // namespace

ChatPrinter::ChatPrinter(const Request& request) {
  if (request.reasoning && !request.reasoning->is_open) opening_marker_ = request.reasoning->open;
}

void ChatPrinter::add_tokens(const SequenceOutput& chunk) {
  reasoning_tokens_ += chunk.reasoning_tokens;
  for (std::size_t i = 0; i < std::min(chunk.token_texts.size(), chunk.logprobs.size()); ++i) {
    // A character may take several tokens, and is as likely as all of them together.
    const bool goes_on =
        !tokens_.empty() && tokens_.back().end == (tokens_.size() > 1 ? tokens_.end()[-2].end : 0);
    const double before = goes_on ? tokens_.back().probability : 1;
    texts_ += chunk.token_texts[i];
    tokens_.push_back({texts_.size(), before * std::exp(chunk.logprobs[i].logprob)});
  }
}

void ChatPrinter::print_legend() {
  if (!has_colours(STDOUT_FILENO)) {
    print_aside("A token under 90% has its probability after it.\n", kDim);
    return;
  }
  print_aside("Probability:", kDim);
  for (const Band& band : kBands) {
    print_aside("  ");
    print_aside(band.label, band.style);
  }
  print_aside("\n");
}

void ChatPrinter::print_reasoning(std::string_view text, bool is_first) {
  if (is_first) {
    print_aside("[reasoning]\n", kDim);
    const std::size_t marker = texts_.find(opening_marker_);
    const bool leads = marker != texts_.npos && marker <= texts_.find_first_not_of(" \n");
    if (leads) shown_ = marker + opening_marker_.size();
  }
  print_tokens(text, true);
}

void ChatPrinter::print_reasoning_end() { print_aside("\n[end of reasoning]\n\n", kDim); }

void ChatPrinter::print_content(std::string_view text) {
  if (reasoning_tokens_ > 0 && reasoning_tokens_ <= tokens_.size()) {
    shown_ = std::max(shown_, tokens_[reasoning_tokens_ - 1].end);
  }
  print_tokens(text, false);
}

void ChatPrinter::print_tokens(std::string_view text, bool is_reasoning) {
  const std::size_t start = texts_.find(text, shown_);
  if (start == std::string::npos) return print_part(text, is_reasoning);
  const bool is_coloured = has_colours(is_reasoning ? STDERR_FILENO : STDOUT_FILENO);
  auto token = std::ranges::upper_bound(tokens_, start, {}, &Token::end);
  for (shown_ = start; shown_ < start + text.size(); ++token) {
    const std::size_t end = std::min(token->end, start + text.size());
    if (end == shown_) continue;
    const double probability = token->probability;
    const auto band = std::find_if(kBands.begin(), kBands.end() - 1,
                                   [&](const Band& one) { return probability >= one.least; });
    print_part(text.substr(shown_ - start, end - shown_), is_reasoning, band->style);
    if (!is_coloured && band != kBands.begin() && end == token->end) {
      print_part(probability < 0.01 ? "[<1%]" : fmt::format("[{:.0f}%]", 100 * probability),
                 is_reasoning);
    }
    shown_ = end;
  }
}

}  // namespace tokendraw::cli
