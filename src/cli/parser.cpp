// The one file that knows CLI11.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cctype>
#include <csignal>

#include "cli/command.h"
#include "cli/console.h"
#include "params/suggestion.h"
#include "tokendraw/error.h"

namespace tokendraw::cli {
namespace {

// CLI11 gives meanings of its own to values such as "[[11]]", "++", "- a" and "explain". A leading
// NUL, which no real argument holds, keeps them as they were typed.
constexpr char kShield = '\0';

std::string shield(std::string argument) {
  const auto letter_at = [&](std::size_t at) {
    return at < argument.size() && std::isalpha(static_cast<unsigned char>(argument[at])) != 0;
  };
  if (argument.starts_with("--") && letter_at(2)) {
    if (const auto equals = argument.find('='); equals != argument.npos) {
      argument.insert(equals + 1, 1, kShield);
    }
    return argument;
  }
  const bool is_short_flag = argument.size() == 2 && argument[0] == '-' && letter_at(1);
  return is_short_flag || argument == "--" ? argument : kShield + argument;
}

std::string unshield(std::string text) {
  std::erase(text, kShield);
  return text;
}

class HelpFormatter : public CLI::Formatter {
 public:
  HelpFormatter() {
    column_width(38);
#if CLI11_VERSION_MAJOR > 2 || CLI11_VERSION_MINOR >= 6  // Debian 12's does not wrap the help.
    right_column_width(62);
    long_option_alignment_ratio(0.06F);  // Two spaces.
    enable_footer_formatting(false);
#endif
  }

  // One spelling is enough.
  std::string make_option_name(const CLI::Option* option, bool positional) const override {
    return positional ? option->get_name(true) : "--" + option->get_lnames().front();
  }

  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_positional() ? "" : " " + option->get_type_name();
  }
};

struct Binding {
  const Option* flag;
  CLI::Option* option;
  bool negates = false;
};

std::string spellings(const std::string& name) {
  if (name.size() == 1) return "-" + name + ",--" + name;
  return flag_spelling(name) + (name.find('_') == name.npos ? "" : ",--" + name);
}

std::vector<Binding> declare(CLI::App& app, Command& command) {
  std::vector<Binding> bindings;
  bindings.reserve(command.arguments.size() + 2 * command.flags.size());
  for (Option& argument : command.arguments) {
    bindings.push_back(
        {&argument, app.add_option(argument.value_name)->description(argument.help)});
  }
  for (Option& flag : command.flags) {
    const std::string value = flag.value_text();
    const bool is_on = flag.is_switch() && value == "true";  // The help then shows --no-NAME.
    std::string help = (is_on ? "Turns this off: " : "") + flag.help;
    if (!flag.is_switch() && !value.empty()) help += " (default: " + value + ")";
    const auto add = [&](CLI::Option* option, bool negates) {
      option->description(help)->take_all();
      option->group(negates == is_on ? flag.group : "");
      bindings.push_back({&flag, option, negates});
    };
    if (flag.is_switch()) {
      add(app.add_flag(spellings(flag.name)), false);
      add(app.add_flag(spellings("no_" + flag.name))->disable_flag_override(), true);
    } else {
      add(app.add_option(spellings(flag.name))->type_name(flag.value_name), false);
    }
  }
  return bindings;
}

[[noreturn]] void refuse_flag(const std::string& typed, const Command& command) {
  for (const Option& argument : command.arguments) {
    if (typed != flag_spelling(argument.name)) continue;
    throw CLI::ValidationError("unknown flag " + typed + "; " + argument.value_name +
                               " goes without a flag");
  }
  std::vector<std::string> names{"help", "quiet"};
  for (const Option& flag : command.flags) {
    names.push_back(flag.name);
    if (flag.is_switch() && typed.starts_with("--no")) names.push_back("no_" + flag.name);
  }
  const std::vector<std::string_view> known(names.begin(), names.end());
  throw CLI::ValidationError("unknown flag " + typed + did_you_mean(typed, known, flag_spelling));
}

void refuse_extras(const CLI::App& app, const Command& command) {
  for (const std::string& extra : app.remaining()) {
    if (extra == "--") continue;
    if (!extra.starts_with('-')) {
      throw CLI::ValidationError("unexpected argument \"" + unshield(extra) +
                                 "\"; put quotes around a value that has spaces");
    }
    refuse_flag(extra.substr(0, extra.find('=')), command);
  }
}

int run_command(Command& command, std::vector<std::string> arguments) {
  CLI::App app(command.summary, "tokendraw " + command.name);
  app.formatter(std::make_shared<HelpFormatter>())->allow_extras();
  app.footer("Examples:\n" + command.examples);
  const CLI::Option* quiet =
      app.add_flag("-q,--quiet")->description("Leaves only errors on stderr");
  const std::vector<Binding> bindings = declare(app, command);
  std::ranges::transform(arguments, arguments.begin(), shield);
  std::ranges::reverse(arguments);  // As CLI11 takes them.
  try {
    app.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    print(app.help());
    return 0;
  }
  refuse_extras(app, command);
  if (quiet->as<bool>()) set_quiet();
  for (const Binding& binding : bindings) {
    for (const std::string& text : binding.option->results()) {
      binding.flag->set(binding.negates ? "false" : unshield(text));
      command.given.insert(binding.flag->name);
    }
  }
  return command.run(command);
}

std::string overview(const std::vector<Command>& commands) {
  std::string text =
      "Sampling, beam search, guided and speculative decoding in one engine.\n\n"
      "Usage: tokendraw COMMAND [OPTIONS]\n       tokendraw COMMAND --help\n"
      "       tokendraw --version\n\nCommands:\n";
  for (const Command& command : commands) {
    text += "  " + (command.name + std::string(12, ' ')).substr(0, 12) + command.summary + '\n';
  }
  text += "\nExamples:\n";
  for (const Command& command : commands) {
    text += command.examples.substr(0, command.examples.find('\n')) + '\n';
  }
  return text;
}

int dispatch(std::vector<Command>& commands, const std::vector<std::string>& arguments) {
  if (arguments.empty()) throw CLI::ValidationError("name a command\n\n" + overview(commands));
  const std::string& name = arguments.front();
  if (name == "--help" || name == "-h" || name == "--version") {
    print(name == "--version" ? "tokendraw " TOKENDRAW_VERSION "\n" : overview(commands));
    return 0;
  }
  std::vector<std::string_view> names{"--help", "--version"};
  for (Command& command : commands) {
    if (command.name == name) return run_command(command, {arguments.begin() + 1, arguments.end()});
    names.push_back(command.name);
  }
  const std::string guess = did_you_mean(name, names);
  throw CLI::ValidationError("unknown command " + name +
                             (guess.empty() ? "; `tokendraw --help` lists them" : guess));
}

}  // namespace

std::string flag_spelling(std::string_view name) {
  std::string spelling = "--" + std::string(name);
  std::ranges::replace(spelling, '_', '-');
  return spelling;
}

int run_program(std::vector<Command> commands, int argc, char** argv) {
  start_console();
  try {
    return dispatch(commands, {argv + 1, argv + argc});
  } catch (const OutputClosed&) {
    return 128 + SIGPIPE;
  } catch (const CLI::ParseError& error) {
    report_error(error.what());
    return kUsageStatus;
  } catch (const InvalidRequest& error) {
    report_error(error.what());
    return kUsageStatus;
  } catch (const std::exception& error) {
    report_error(error.what());
    return kFailureStatus;
  }
}

}  // namespace tokendraw::cli
