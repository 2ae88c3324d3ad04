// What the tokenizers need of ICU. Text is UTF-8 that has passed check_text().
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace tokendraw::bpe {

// Throws InvalidRequest("prompt") unless the text is UTF-8, and short enough for ICU's offsets.
void check_text(std::string_view text);

std::string to_nfc(std::string_view text);

bool is_white_space(std::string_view character);

// The most characters in a row that are all letters, all digits, all spaces or all symbols.
std::size_t longest_run(std::string_view text);

// Cuts text at both ends of each match of a rule in kSplitRules.
class Splitter {
 public:
  explicit Splitter(std::string_view rule);

  using Sink = std::function<void(std::string_view)>;
  void split(std::string_view text, const Sink& sink) const;

 private:
  struct Pattern;
  std::shared_ptr<const Pattern> pattern_;
};

}  // namespace tokendraw::bpe
