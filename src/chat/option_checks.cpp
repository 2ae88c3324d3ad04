#include "chat/option_checks.h"

#include "chat/format/named_formats.h"
#include "chat/template_variables.h"

namespace tokendraw::chat {

void add_option_checks(Options& table, ChatSettings& settings) {
  for (Option& option : table) {
    if (option.name == "chat_template_kwargs") {
      option = with_check(option, [](const char* /*name*/, const std::string& json) {
        check_variables(json);
        return json;
      });
    } else if (option.name == "tool_call_format") {
      const std::vector<std::string_view> names = call_format_names();
      const Option choice =
          choice_option(option.name, &settings.tool_call_format, {names.begin(), names.end()}, "");
      option.set = choice.set;
      option.values = choice.value_name;
    }
  }
}

}  // namespace tokendraw::chat
