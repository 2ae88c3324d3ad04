#include "hub/gguf.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <stdexcept>
#include <string_view>
#include <tuple>
#include <vector>

#include "hub/text.h"
#include "text/ascii.h"

namespace tokendraw::hub {
namespace {

constexpr std::string_view kExtension = ".gguf";
constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kWordEnds = "-./";

struct GgufModel {
  std::vector<std::string> parts;  // libllama finds the others beside the first.
  std::string stem;                // The path, without the part's number and the extension.
  std::size_t part_count = 1;      // As the name says.
  std::string type;                // As the path writes it, or empty.
};

// Q4_K_M, IQ2_XS, TQ1_0, BF16, MXFP4_MOE and their kin.
bool is_type(std::string_view word) {
  const std::string name = lower_case(word.substr(0, word.find('_')));
  const std::size_t digit = name.find_first_of(kDigits);
  if (digit == name.npos || name.find_first_not_of(kDigits, digit) != name.npos) return false;
  constexpr std::string_view kKinds[] = {"q", "iq", "tq", "f", "fp", "bf", "mxfp", "nvfp"};
  return name.size() - digit <= 2 && std::ranges::count(kKinds, name.substr(0, digit)) > 0;
}

// The last type in the path, with the UD- by which Unsloth marks its own mixes.
std::string type_in(std::string_view stem) {
  constexpr std::size_t kMaxWordBytes = 24;
  for (std::size_t start = stem.size(); start-- > 0;) {
    if (start > 0 && stem[start - 1] != '_' && kWordEnds.find(stem[start - 1]) == stem.npos)
      continue;
    std::string_view word = stem.substr(start, kMaxWordBytes);
    word = word.substr(0, word.find_first_of(kWordEnds));
    if (is_type(word))
      return (stem.substr(0, start).ends_with("UD-") ? "UD-" : "") + std::string(word);
  }
  return {};
}

// A model in several parts is STEM-00001-of-00003.gguf and so on.
GgufModel describe(const std::string& file) {
  GgufModel model{.stem = file.substr(0, file.size() - kExtension.size())};
  constexpr std::string_view kPattern = "-00000-of-00000";
  const std::size_t start = model.stem.size() - std::min(model.stem.size(), kPattern.size());
  const auto fits = [](char c, char pattern) {
    return pattern == '0' ? c >= '0' && c <= '9' : c == pattern;
  };
  if (std::ranges::equal(model.stem.substr(start), kPattern, fits)) {
    model.part_count = std::stoul(model.stem.substr(model.stem.size() - 5));
    model.stem.resize(start);
  }
  model.type = type_in(model.stem);
  return model;
}

// Projectors, draft heads and importance matrices are GGUF files that cannot run alone.
bool is_companion(const GgufModel& model) {
  const std::string name = lower_case(model.stem.substr(model.stem.rfind('/') + 1));
  const auto has = [&](const char* word) { return name.find(word) != name.npos; };
  constexpr std::string_view kDraftHeads[] = {"mtp-", "eagle3-", "dflash-", "dspark-"};
  return has("mmproj") || has("projector") || (has("imatrix") && model.type.empty()) ||
         std::ranges::any_of(kDraftHeads, [&](auto head) { return name.starts_with(head); });
}

// The letters and digits of a file's name, without its type and the words that any file may have.
std::string bare_name(const GgufModel& model) {
  std::string name = lower_case(model.stem.substr(model.stem.rfind('/') + 1));
  for (const std::string& word :
       {lower_case(model.type), std::string("mmproj"), std::string("model")}) {
    if (const std::size_t at = name.rfind(word); at != name.npos) name.erase(at, word.size());
  }
  std::erase_if(name, [](char c) { return c == '_' || kWordEnds.find(c) != kWordEnds.npos; });
  return name;
}

// llama.cpp's two defaults; then from 4 bits up; then down; then the plainest name.
auto preference(const GgufModel& model) {
  const std::string type = lower_case(model.type);
  const std::size_t digit = type.find_first_of(kDigits);
  const long bits = digit == type.npos ? 0 : std::strtol(type.c_str() + digit, nullptr, 10);
  return std::tuple(type != "q4_k_m", type != "q8_0", bits < 4, std::abs(bits - 4),
                    model.stem.size(), model.part_count);
}

std::vector<GgufModel> models_in(const Repository& repository) {
  std::map<std::pair<std::string, std::size_t>, GgufModel> by_name;
  for (const std::string& file : repository.files()) {
    if (!lower_case(file).ends_with(kExtension)) continue;
    const GgufModel model = describe(file);
    by_name.try_emplace({model.stem, model.part_count}, model).first->second.parts.push_back(file);
  }
  std::vector<GgufModel> models;
  models.reserve(by_name.size());
  for (auto& [name, model] : by_name) models.push_back(std::move(model));
  return models;
}

// Q4_K is not in Q4_K_M, nor F16 in BF16.
bool has_words(const std::string& path, const std::string& words) {
  for (std::size_t at = path.find(words); at != path.npos; at = path.find(words, at + 1)) {
    const std::size_t end = at + words.size();
    if ((at == 0 || path[at - 1] == '_' || kWordEnds.find(path[at - 1]) != path.npos) &&
        (end == path.size() || kWordEnds.find(path[end]) != path.npos)) {
      return true;
    }
  }
  return false;
}

// Drops the others, unless that would leave none. Returns whether any was wanted.
template <typename Wanted>
bool narrow(std::vector<GgufModel>& models, Wanted is_wanted) {
  if (std::ranges::none_of(models, is_wanted)) return false;
  std::erase_if(models, [&](const GgufModel& model) { return !is_wanted(model); });
  return true;
}

std::vector<GgufModel> runnable_models(const Repository& repository) {
  std::vector<GgufModel> models = models_in(repository);
  std::erase_if(models, is_companion);
  return models;
}

std::vector<GgufModel> matches(const Repository& repository, const std::string& selector) {
  for (const GgufModel& model : models_in(repository)) {
    if (std::ranges::count(model.parts, selector) > 0) return {model};
  }
  std::vector<GgufModel> models = runnable_models(repository);
  const std::string words = lower_case(selector);
  const auto has_type = [&](const GgufModel& model) { return lower_case(model.type) == words; };
  const auto is_named = [&](const GgufModel& model) {
    return has_words(lower_case(model.parts.front()), words);
  };
  // Ollama calls the default "latest".
  if (words.empty() || words == "latest" || narrow(models, has_type) || narrow(models, is_named)) {
    return models;
  }
  return {};
}

// For each model its type or, where that does not tell it apart, its path.
std::vector<std::string> selectors_of(const Repository& repository) {
  const std::vector<GgufModel> models = runnable_models(repository);
  std::map<std::string, int> uses;
  for (const GgufModel& model : models) ++uses[lower_case(model.type)];
  std::vector<std::string> selectors;
  for (const GgufModel& model : models) {
    const bool is_unique = !model.type.empty() && uses[lower_case(model.type)] == 1;
    selectors.push_back(is_unique ? model.type : model.parts.front());
  }
  return selectors;
}

[[noreturn]] void refuse_selector(const Repository& repository, const std::string& selector) {
  std::string choices;
  for (const std::string& other : selectors_of(repository)) {
    choices += "\n  " + repository.name() + ":" + other;
  }
  const std::string start = repository.name() + ": no GGUF model" +
                            (selector.empty() ? "" : " matches " + printable(selector));
  throw std::runtime_error(
      start + (choices.empty()
                   ? "; it holds none, so name the repository alone to import its checkpoint"
                   : "; name one of:" + choices));
}

}  // namespace

bool has_gguf_model(const Repository& repository) { return !runnable_models(repository).empty(); }

std::string fetch_gguf(Repository& repository, const std::string& selector) {
  std::vector<GgufModel> models = matches(repository, selector);
  if (models.empty() && repository.refresh()) models = matches(repository, selector);
  if (models.empty()) refuse_selector(repository, selector);
  const bool is_choice = models.size() > 1 || selector.empty();

  const auto is_whole = [](const GgufModel& model) {
    return model.parts.size() == model.part_count;
  };
  const auto is_cached = [&](const GgufModel& model) {
    return std::ranges::all_of(model.parts,
                               [&](const auto& part) { return repository.is_cached(part); });
  };
  if (!narrow(models, is_whole)) {
    throw std::runtime_error(repository.name() + ": " + models.front().stem + " has " +
                             std::to_string(models.front().parts.size()) + " of its " +
                             std::to_string(models.front().part_count) + " parts");
  }
  const Client& client = repository.client();
  if (client.settings().offline) narrow(models, is_cached);
  const GgufModel& model = *std::ranges::min_element(models, {}, preference);

  if (is_choice) {
    std::string line = repository.name() + ": using " + model.parts.front();
    const std::vector<std::string> selectors = selectors_of(repository);
    for (std::size_t i = 0; selectors.size() > 1 && i < selectors.size(); ++i) {
      line += (i == 0 ? "; to choose, add :" : ", :") + selectors[i];
    }
    client.hooks().notice(line);
  }
  for (const std::string& part : model.parts) repository.fetch(part);
  return model.parts.front();
}

std::string projector_for(const std::string& model, const std::vector<std::string>& files) {
  if (!lower_case(model).ends_with(kExtension)) return {};
  const std::string name = bare_name(describe(model));
  std::vector<GgufModel> projectors;
  bool is_only_model = true;
  for (const std::string& file : files) {
    if (!lower_case(file).ends_with(kExtension)) continue;
    GgufModel other = describe(file);
    other.parts = {file};
    if (!is_companion(other)) is_only_model = is_only_model && bare_name(other) == name;
    if (lower_case(file).find("mmproj") != file.npos) projectors.push_back(std::move(other));
  }
  const auto is_named = [&](const GgufModel& other) { return bare_name(other) == name; };
  const auto is_nameless = [](const GgufModel& other) { return bare_name(other).empty(); };
  if (!narrow(projectors, is_named) && !(is_only_model && narrow(projectors, is_nameless)))
    return {};
  const auto rank = [](const GgufModel& other) {
    return std::pair(lower_case(other.type) != "f16", preference(other));
  };
  return std::ranges::min_element(projectors, {}, rank)->parts.front();
}

}  // namespace tokendraw::hub
