// The input is a JSON Schema if it begins with {, and otherwise a pattern. Compiling it
// either fails with a GuideError, or gives a grammar in which random tokens meet no dead end, and
// finish only as JSON or as a match.
#include <array>
#include <cstdlib>
#include <ctime>
#include <random>

#include "guide/grammar/regex.h"
#include "guide/match/matcher.h"
#include "guide/schema/json_grammar.h"
#include "support/piece_tokenizer.h"
#include "tokendraw/error.h"

namespace tokendraw::guide {
namespace {

const std::vector<std::string>& pieces() {
  static const auto all = test::byte_pieces(
      {"{\"", "\":", "\",", "\"}", "\"]", "a\"", "\\\"", "\\n", "ab", "12", ".5", "é", "\xA9z"});
  return all;
}

// Nothing if the text grew too long.
std::optional<std::string> random_text(Constraint& constraint, std::minstd_rand& random) {
  constexpr int kMaxTokens = 40;
  constexpr std::array<std::size_t, 4> kClosers{'"', ']', '}', ','};
  std::vector<std::uint32_t> mask(mask_words(pieces().size()));
  const auto allowed = [&](std::size_t id) { return (mask[id / 32] >> id % 32 & 1) != 0; };
  std::string text;
  for (int step = 0; step < kMaxTokens; ++step) {
    const bool can_go_on = constraint.fill_mask(mask);
    if (constraint.is_complete() && (!can_go_on || random() % 4 == 0)) return text;
    if (!can_go_on) std::abort();
    std::size_t id = random() % 2 == 0 ? kClosers[random() % 4] : random() % pieces().size();
    while (!allowed(id)) id = (id + 1) % pieces().size();
    constraint.accept(static_cast<TokenId>(id));
    text += pieces()[id];
  }
  return std::nullopt;
}

bool is_json(const std::string& text) {
  try {
    return !Json::parse(text).is_discarded();
  } catch (const Json::parse_error&) {
    return false;
  } catch (const Json::out_of_range&) {
    return true;  // A number that no double holds.
  }
}

void compile_and_follow(std::string_view input) {
  GrammarRules rules;
  Languages& languages = rules.languages();
  // In place of the worker's deadline.
  languages.set_check([deadline = std::clock() + CLOCKS_PER_SEC / 4] {
    if (std::clock() > deadline) throw GuideError("too slow");
  });
  const bool is_schema = input.starts_with('{');
  const Language pattern =
      is_schema ? Language::anything
                : compile_regex(languages, input, Extent::whole, Interpretation::narrow);
  if (!languages.is_live(pattern)) return;
  const Rule root = is_schema ? add_schema(rules, parse_json(input), "#") : rules.add({pattern});
  const auto grammar = std::make_shared<Grammar>(std::move(rules).finish(root));

  // Whatever matches in every dialect also matches somewhere in some.
  Languages wide = grammar->languages;
  grammar->languages.set_check({});
  static const auto matchers =
      std::make_shared<Matchers>(test::PieceTokenizer(pieces()), std::chrono::milliseconds(100));
  std::minstd_rand random(input.size());
  for (int i = 0; i < 2; ++i) {
    const std::optional text = random_text(*matchers->start(grammar), random);
    if (!text) continue;
    const bool is_valid =
        is_schema ? is_json(*text)
                  : wide.matches(compile_regex(wide, input, Extent::anywhere, Interpretation::wide),
                                 *text);
    if (!is_valid) std::abort();
  }
}

}  // namespace
}  // namespace tokendraw::guide

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    tokendraw::guide::compile_and_follow({reinterpret_cast<const char*>(data), size});
  } catch (const tokendraw::guide::GuideError&) {
    return 0;
  } catch (const tokendraw::InvalidRequest&) {  // A mask took too long.
    return 0;
  }
  return 0;
}
