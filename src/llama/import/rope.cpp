#include "llama/import/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "llama/gguf/keys.h"

namespace tokendraw::llama {
namespace {

// The settings of one kind of layer, which transformers gathers from several places.
class RopeSettings {
 public:
  explicit RopeSettings(const TextModel& text) : config_(text.config) {
    const JsonValue scaling = config_["rope_scaling"], parameters = config_["rope_parameters"];
    if (text.family.has(gemma_layers)) {
      places_ = {scaling, parameters["full_attention"]};
      return;
    }
    bool has_scaling = false;
    scaling.for_each_field([&](const std::string&, const JsonValue&) { has_scaling = true; });
    places_ = {has_scaling ? scaling : parameters};
    places_[0].for_each_field([](const std::string&, const JsonValue& value) {
      if (value.is_object()) value.refuse("one rope for all layers");
    });
  }

  JsonValue operator[](const std::string& key) const {
    for (const JsonValue& place : places_) {
      if (place[key]) return place[key];
    }
    return places_[0][key];
  }

  JsonValue or_outer(const std::string& key) const {
    return (*this)[key] ? (*this)[key] : config_[key];
  }

 private:
  JsonValue config_;
  std::vector<JsonValue> places_;
};

// Llama 3 slows the long waves by `factor`, keeps the short ones, and blends those between.
void read_llama3(const RopeSettings& settings, Rope& rope) {
  const double factor = settings["factor"].positive();
  const double low = settings["low_freq_factor"].positive();
  const double high = settings["high_freq_factor"].positive();
  if (high < low) settings["high_freq_factor"].fail("is below low_freq_factor");
  for (std::int64_t i = 0; i < rope.dimensions; i += 2) {
    const double exponent = static_cast<double>(i) / static_cast<double>(rope.dimensions);
    const double turns = static_cast<double>(rope.original_context) /
                         (2 * std::numbers::pi * std::pow(rope.base, exponent));
    const double kept =
        turns >= high ? 1 : std::max(0.0, turns - low) / std::max(high - low, 1e-30);
    rope.divisors["rope_freqs.weight"].push_back(
        static_cast<float>(1 / ((1 - kept) / factor + kept)));
  }
}

double extension(const RopeSettings& settings, const Rope& rope) {
  return settings["factor"].positive_or(static_cast<double>(rope.context) /
                                        static_cast<double>(rope.original_context));
}

void read_yarn(const RopeSettings& settings, Rope& rope) {
  settings["truncate"].require_flag(true);
  rope.factor = extension(settings, rope);
  // Python takes 0 for unset here.
  const auto optional = [&](const char* key, double fallback = 0) {
    return settings[key] && settings[key].number() != 0 ? settings[key].positive() : fallback;
  };
  const auto growth = [&](double rate) {
    return 1 + 0.1 * rate * std::log(std::max(rope.factor, 1.0));
  };
  const double rate = optional("mscale"), all_rate = optional("mscale_all_dim");
  const double usual = rate != 0 && all_rate != 0 ? growth(rate) / growth(all_rate) : growth(1);
  rope.magnitude = settings["attention_factor"].positive_or(usual) / growth(1);
  rope.beta_fast = optional("beta_fast", 32);
  rope.beta_slow = optional("beta_slow", 1);
  // Qwen has people add YaRN to a config and leave its max_position_embeddings.
  const double extended = static_cast<double>(rope.original_context) * rope.factor;
  rope.context =
      std::max(rope.context, static_cast<std::int64_t>(std::min<double>(extended, kMaxPositions)));
}

void read_longrope(const RopeSettings& settings, Rope& rope) {
  for (const std::string length : {"short", "long"}) {
    const JsonValue list = settings[length + "_factor"];
    if (list.size() != static_cast<std::size_t>(rope.dimensions / 2)) {
      list.fail("must have " + std::to_string(rope.dimensions / 2) + " numbers");
    }
    list.for_each_item([&](const JsonValue& factor) {
      rope.divisors["rope_factors_" + length + ".weight"].push_back(
          static_cast<float>(factor.positive()));
    });
  }
  const double growth = std::log(std::max(extension(settings, rope), 1.0)) /
                        std::log(static_cast<double>(rope.original_context));
  rope.magnitude = settings["attention_factor"].positive_or(std::sqrt(1 + growth));
}

double read_window_base(const JsonValue& config) {
  const JsonValue settings = config["rope_parameters"]["sliding_attention"];
  settings[settings["rope_type"] ? "rope_type" : "type"].require_one_of({"default"});
  return settings["rope_theta"].positive_or(config["rope_local_base_freq"].positive_or(10000));
}

}  // namespace

Rope read_rope(const TextModel& text, std::int64_t head_size) {
  const JsonValue& config = text.config;
  const RopeSettings settings(text);
  config["rope_interleaved"].require_flag(false);
  Rope rope;
  rope.base = settings.or_outer("rope_theta").positive_or(10000);
  if (text.family.has(gemma_layers)) rope.window_base = read_window_base(config);

  const JsonValue part = settings.or_outer("partial_rotary_factor");
  const double share = part.positive_or(1);
  if (share != 1 && !text.family.has(partial_rotary)) part.refuse("1");
  rope.dimensions =
      static_cast<std::int64_t>(static_cast<double>(head_size) * std::min(share, 2.0));
  if (rope.dimensions < 2 || rope.dimensions > head_size || rope.dimensions % 2 != 0) {
    part.fail("must leave an even part of a head");
  }

  rope.type_field = settings[settings["rope_type"] ? "rope_type" : "type"];
  rope.type = rope.type_field.text_or("default");
  if (text.family.has(yarn_means_longrope) && (rope.type == "su" || rope.type == "yarn")) {
    rope.type = "longrope";
  } else {
    rope.type_field.require_one_of({"default", "linear", "dynamic", "llama3", "yarn", "longrope"});
  }
  // It changes nothing within max_position_embeddings.
  if (rope.type == "dynamic") rope.type = "default";
  rope.context = config["max_position_embeddings"].integer(2, kMaxPositions);
  if (rope.type == "linear") rope.factor = settings["factor"].positive();
  if (rope.type == "default" || rope.type == "linear") return rope;

  // For this one key, the outer value wins.
  const std::string key = "original_max_position_embeddings";
  const JsonValue original =
      config[key] && !text.family.has(gemma_layers) ? config[key] : settings[key];
  rope.original_context =
      original
          ? static_cast<std::int64_t>(std::clamp<double>(original.positive(), 2, kMaxPositions))
          : rope.context;
  if (rope.type == "llama3") read_llama3(settings, rope);
  if (rope.type == "yarn") read_yarn(settings, rope);
  if (rope.type == "longrope") read_longrope(settings, rope);
  return rope;
}

void write_rope(const Rope& rope, const std::string& keys, Architecture& model) {
  Metadata& metadata = model.metadata;
  metadata.set_float(keys + "rope.freq_base", rope.base);
  metadata.set_count(keys + "rope.dimension_count", rope.dimensions);
  if (rope.window_base != 0) metadata.set_float(keys + "rope.freq_base_swa", rope.window_base);
  model.constants.insert(rope.divisors.begin(), rope.divisors.end());
  if (rope.type == "default" || rope.type == "llama3") return;

  const std::string scaling = keys + "rope.scaling.";
  metadata.set_text(scaling + "type", rope.type);
  if (rope.type != "longrope") metadata.set_float(scaling + "factor", rope.factor);
  if (rope.type == "linear") return;
  metadata.set_count(scaling + "original_context_length", rope.original_context);
  metadata.set_float(scaling + "attn_factor", rope.magnitude);
  if (rope.type == "yarn") write_yarn_ramp(rope.beta_fast, rope.beta_slow, metadata);
}

}  // namespace tokendraw::llama
