#include "options/table.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <utility>

#include "tokendraw/error.h"

namespace tokendraw {
namespace {

using testing::StartsWith;
using testing::ThrowsMessage;

struct AnyValue {
  template <typename T>
  operator T&() const&&;  // NOLINT(google-explicit-constructor): it stands in for any field.
};

// A struct has as many fields as the most values that can initialise it.
template <typename Struct, typename... Values>
constexpr std::size_t count_fields() {
  if constexpr (requires { Struct{std::declval<Values>()..., std::declval<AnyValue>()}; }) {
    return count_fields<Struct, Values..., AnyValue>();
  }
  return sizeof...(Values);
}

std::string another_value(const Option& option) {
  if (option.is_switch()) return option.get() == "true" ? "false" : "true";
  if (option.values.ends_with(" to " + option.get())) return "1";
  if (option.is_count()) return std::to_string(std::stoull("0" + option.get()) + 1);
  if (option.value_name.starts_with(option.get() + '|')) {
    return option.value_name.substr(option.value_name.rfind('|') + 1);
  }
  return option.value_name.substr(0, option.value_name.find('|'));
}

TEST(OptionTable, HasARowForEveryField) {
  constexpr std::size_t kFields = count_fields<EngineSettings>() + count_fields<LoadOptions>() +
                                  count_fields<EngineOptions>() + count_fields<GuideLimits>() +
                                  count_fields<ImageLimits>() + count_fields<ChatSettings>();
  // The model's name; the structs load, engine, guides, images and chat; and what text cannot
  // give: progress, notice, draft_model and draft_tokenizer.
  constexpr std::size_t kFieldsWithoutRows = 10;
  EngineSettings settings;
  EXPECT_EQ(option_table(settings, true).size(), kFields - kFieldsWithoutRows)
      << "a new field needs a row in src/options/table.cpp";
}

TEST(OptionTable, EachRowHasANameAndAFieldOfItsOwn) {
  EngineSettings settings;
  const Options table = option_table(settings, true);
  const auto values = [&] {
    std::map<std::string, std::string> by_name;
    for (const Option& option : table) by_name[option.name] = option.get();
    return by_name;
  };
  ASSERT_EQ(values().size(), table.size());
  for (const Option& option : table) {
    EXPECT_NE(option.value_text(), "") << option.name << " does not say what its default is";
    auto expected = values();
    const std::string value = another_value(option);
    ASSERT_NE(std::exchange(expected[option.name], value), value) << option.name;
    option.set(value);
    EXPECT_EQ(values(), expected) << option.name;
  }
}

TEST(OptionTable, RowsWhoseFieldsHaveOtherNamesWriteThem) {
  EngineSettings settings;
  for (const Option& option : option_table(settings)) {
    if (option.name == "max_num_tokens") option.set("7");
    if (option.name == "guide_compile_ms") option.set("2000");
    if (option.name == "guide_token_us") option.set("3000");
    if (option.name == "prefix_reuse") option.set("off");
  }
  EXPECT_EQ(settings.load.max_batch_tokens, 7U);
  EXPECT_EQ(settings.engine.guides.compile_time, std::chrono::seconds(2));
  EXPECT_EQ(settings.engine.guides.token_time, std::chrono::milliseconds(3));
  EXPECT_EQ(settings.engine.prefix_reuse, PrefixReuse::off);
}

TEST(OptionTable, ChecksValuesThatWereSetInCpp) {
  check_ranges({});
  check_ranges({.max_batch_size = SIZE_MAX, .max_queue_size = 0, .max_draft_len = 1000});
  const auto is_refused = [](const EngineOptions& options, const char* message) {
    EXPECT_THAT([&] { check_ranges(options); }, ThrowsMessage<InvalidRequest>(StartsWith(message)));
  };
  is_refused({.max_batch_size = 0}, "max_batch_size: must be an integer from 1 up");
  is_refused({.max_beam_width = 0}, "max_beam_width: ");
  is_refused({.max_prompt_chunk = 0}, "max_prompt_chunk: ");
  is_refused({.ngram_draft_size = 17}, "ngram_draft_size: must be an integer from 0 to 16");
  is_refused({.guides = {.compile_time = std::chrono::seconds(-1)}}, "guide_compile_ms: ");
}

}  // namespace
}  // namespace tokendraw
