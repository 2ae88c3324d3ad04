#include "cli/serve_config.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <sstream>

#include "cli/input.h"
#include "cli/yaml_value.h"
#include "params/suggestion.h"
#include "text/ascii.h"
#include "tokendraw/error.h"

namespace tokendraw::cli {
namespace {

struct Entry {
  std::string key;  // In small letters, with underscores.
  YAML::Node value;
  YAML::Mark mark;
};

// The keys of one of trtllm-serve's sections, each with the flag that it stands for, if any.
using SectionKeys = std::map<std::string_view, std::string_view>;

// What YAML does not allow in a line, though it looks right. Empty if there is nothing.
std::string_view hidden_fault(std::string_view line) {
  if (line.starts_with("```")) return "is a Markdown fence; take it out";
  if (line.find("\xC2\xA0") != line.npos) return "has a no-break space; use a plain one";
  const std::size_t colon = line.find_first_not_of(" abcdefghijklmnopqrstuvwxyz_-");
  const bool is_glued = colon != line.npos && colon + 1 < line.size() && line[colon] == ':' &&
                        line[colon + 1] > ' ' && line.find("- ") == line.npos;
  if (is_glued) return "needs a space after its colon";
  const bool has_tab = line.find('\t') < line.find_first_not_of(" \t");
  return has_tab ? "is indented with a tab; use spaces" : "";
}

class ConfigReader {
 public:
  ConfigReader(std::string path, const Command& command)
      : path_(std::move(path)), given_(command.given) {
    for (const auto* list : {&command.arguments, &command.flags}) {
      for (const Option& flag : *list) {
        if (flag.group != kConfigGroup) flags_.push_back(&flag);
      }
    }
  }

  void read() {
    std::vector<YAML::Node> documents;
    text_ = read_text("config", path_);
    try {
      documents = YAML::LoadAll(text_);
    } catch (const YAML::Exception& error) {
      refuse(error.mark, "this is not valid YAML: " + error.msg);
    }
    std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
    if (documents.size() > 1) refuse(documents[1].Mark(), "a second document starts here");
    if (documents.empty()) return;
    for (const Entry& entry : entries_of(documents.front())) apply(entry);
  }

 private:
  void apply(const Entry& entry) {
    if (entry.key == "sampler_type") {
      refuse(entry.mark,
             "sampler_type: there is one sampler, which does everything; drop the line");
    } else if (entry.key == "speculative_config") {
      apply_speculation(entry);
    } else if (entry.key == "kv_cache_config") {
      apply_section(entries_of(entry.value), {{"max_tokens", "cache_tokens"},
                                              {"enable_block_reuse", "enable_prefix_caching"},
                                              {"host_cache_size", "prompt_cache_bytes"}});
    } else if (entry.key == "guided_decoding_backend") {
      if (entry.value.IsNull() || lower_case(entry.value.Scalar()) == "xgrammar") return;
      refuse(entry.mark, "guided_decoding_backend: xgrammar is the only one, and is always on");
    } else if (find_flag(entry.key)) {
      set(entry.key, entry);
    } else {
      std::vector<std::string_view> names{"speculative_config", "kv_cache_config"};
      for (const Option* flag : flags_) names.push_back(flag->name);
      refuse_unknown(entry, names);
    }
  }

  void apply_speculation(const Entry& section) {
    if (section.value.IsNull()) return;
    const std::vector<Entry> entries = entries_of(section.value);
    const auto type = std::ranges::find(entries, "decoding_type", &Entry::key);
    const std::string name = type == entries.end() ? "" : lower_case(type->value.Scalar());
    if (name == "ngram") {
      apply_section(entries, {{"decoding_type", ""},
                              {"max_draft_len", "max_draft_len"},
                              {"max_matching_ngram_size", "ngram_draft_size"}});
      if (set_.contains("ngram_draft_size")) return;
      set("ngram_draft_size", {section.key, YAML::Node("2"), section.mark});
    } else if (name == "drafttarget") {
      apply_section(entries, {{"decoding_type", ""},
                              {"max_draft_len", "max_draft_len"},
                              {"speculative_model", "draft_model"},
                              {"speculative_model_dir", "draft_model"}});
      if (set_.contains("draft_model") || given_.contains("draft_model")) return;
      refuse(section.mark, "speculative_config: DraftTarget needs speculative_model");
    } else {
      refuse(type == entries.end() ? section.mark : type->mark,
             "speculative_config: decoding_type must be NGram or DraftTarget");
    }
  }

  void apply_section(const std::vector<Entry>& entries, const SectionKeys& known) {
    const auto names = std::views::keys(known);
    for (const Entry& entry : entries) {
      if (!known.contains(entry.key)) refuse_unknown(entry, {names.begin(), names.end()});
      if (!known.at(entry.key).empty()) set(known.at(entry.key), entry);
    }
  }

  void set(std::string_view name, const Entry& entry) {
    const Option& flag = *find_flag(name);
    // Null is unset, but a key that went missing must not leave the server open.
    if (entry.value.IsNull() && name != "api_key") return;
    if (!set_.insert(flag.name).second) refuse(entry.mark, flag.name + " is set twice");
    if (given_.contains(flag.name)) return;
    try {
      if (entry.value.IsSequence() && flag.value_name.ends_with("...")) {
        for (const YAML::Node& item : entry.value) flag.set(flag_text(item, flag));
      } else {
        flag.set(flag_text(entry.value, flag));
      }
    } catch (const InvalidRequest& error) {
      refuse(entry.mark, entry.key + ": " + error.problem());
    }
  }

  std::vector<Entry> entries_of(const YAML::Node& map) const {
    if (map.IsScalar() && map.Scalar().find("option.") != std::string::npos) {
      refuse(map.Mark(),
             "this looks like LMI's serving.properties; write YAML, with the keys that "
             "`tokendraw options` lists");
    }
    if (!map.IsMap() && !map.IsNull()) refuse(map.Mark(), "expected lines of 'key: value'");
    std::vector<Entry> entries;
    std::set<std::string> seen;
    for (const auto& item : map) {
      std::string key = lower_case(item.first.Scalar());
      std::ranges::replace(key, '-', '_');
      if (!seen.insert(key).second) refuse(item.first.Mark(), key + " is set twice");
      entries.push_back({std::move(key), item.second, item.first.Mark()});
    }
    return entries;
  }

  const Option* find_flag(std::string_view name) const {
    const auto found = std::ranges::find(flags_, name, &Option::name);
    return found == flags_.end() ? nullptr : *found;
  }

  [[noreturn]] void refuse_unknown(const Entry& entry,
                                   const std::vector<std::string_view>& names) const {
    // With no space after its colon the value is part of the key, and it may be a secret.
    const std::string key = entry.key.substr(0, entry.key.find(':'));
    if (key != entry.key) refuse(entry.mark, "expected 'key: value'");
    refuse(entry.mark, "unknown key \"" + key + '"' + did_you_mean(key, names));
  }

  [[noreturn]] void refuse(const YAML::Mark& mark, std::string problem) const {
    // The parser may stumble only on the next line.
    std::istringstream lines(text_);
    std::string line;
    for (int number = 0; number <= mark.line && std::getline(lines, line); ++number) {
      if (number + 1 < mark.line || hidden_fault(line).empty()) continue;
      problem += "; line " + std::to_string(number + 1) + " " + std::string(hidden_fault(line));
    }
    throw InvalidRequest(path_ + ", line " + std::to_string(mark.line + 1), problem);
  }

  std::string path_;
  std::string text_;
  const std::set<std::string>& given_;  // On the command line, which wins.
  std::vector<const Option*> flags_;
  std::set<std::string, std::less<>> set_;
};

}  // namespace

void apply_config_file(const std::string& path, const Command& command) {
  ConfigReader(path, command).read();
}

}  // namespace tokendraw::cli
