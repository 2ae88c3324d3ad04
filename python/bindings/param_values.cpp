#include "param_values.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "tokendraw/error.h"

namespace tokendraw::python {
namespace {

using GuideKind = GuidedDecoding::Kind;

class ParamReader {
 public:
  ParamReader(nb::handle value, const Parameter& parameter)
      : value_(value), name_(parameter.name), parameter_(parameter) {}

  template <typename T>
  void into(std::optional<T>& field) const {
    field = read<T>(value_, name_);
  }

  template <typename T>
  void into(std::optional<std::vector<T>>& field) const {
    field = read_list<T>(value_, name_);
  }

  void into(std::optional<std::vector<std::string>>& field) const {
    field = nb::isinstance<nb::str>(value_) ? std::vector{read<std::string>(value_, name_)}
                                            : read_list<std::string>(value_, name_);
  }

  void into(std::optional<std::vector<std::vector<TokenId>>>& field) const {
    field.emplace();
    const nb::list words = read_items(value_, name_);
    // In a flat list, as TensorRT-LLM writes it, each id is a sequence of its own.
    const bool is_flat = !words.empty() && !nb::hasattr(words[0], "__len__");
    for (const nb::handle word : words) {
      field->push_back(is_flat ? std::vector{read<TokenId>(word, name_)}
                               : read_list<TokenId>(word, name_));
    }
  }

  void into(std::optional<std::map<TokenId, double>>& field) const {
    field.emplace();
    for (const auto [id, bias] : as_dict())
      (*field)[read<TokenId>(id, name_)] = read<double>(bias, name_);
  }

  void into(std::optional<LogprobsMode>& field) const {
    const std::string mode = read<std::string>(value_, name_);
    if (mode != "raw" && mode != "processed") refuse_value();
    field = mode == "raw" ? LogprobsMode::raw : LogprobsMode::processed;
  }

  void into(std::optional<EarlyStopping>& field) const {
    if (nb::isinstance<nb::str>(value_)) {
      if (!value_.equal(nb::str("never"))) refuse_value();
      field = EarlyStopping::never;
    } else if (PyBool_Check(value_.ptr())) {
      field = read<bool>(value_, name_) ? EarlyStopping::at_once : EarlyStopping::heuristic;
    } else {
      field = static_cast<EarlyStopping>(read<std::int32_t>(value_, name_));
    }
  }

  void into(std::optional<GuidedDecoding>& field) const {
    for (const auto [key, guide] : as_dict()) {
      // As on the server: TensorRT-LLM's clients give every key, with these values for the unused.
      if (guide.is_none()) continue;
      const GuideKind kind = read_kind(key);
      const std::string path = std::string(name_) + "." + std::string(to_string(kind));
      if (kind == GuideKind::json_object && !read<bool>(guide, path)) continue;
      if (field) refuse_value();
      field = read_guide(kind, guide, path);
    }
    if (!field) refuse_value();
  }

 private:
  GuideKind read_kind(nb::handle key) const {
    using enum GuidedDecoding::Kind;
    for (const GuideKind kind : {json, json_object, regex, grammar, choice, structural_tag}) {
      if (key.equal(nb::cast(to_string(kind)))) return kind;
    }
    refuse_value();
  }

  static GuidedDecoding read_guide(GuideKind kind, nb::handle guide, const std::string& path) {
    if (kind == GuideKind::choice) return {kind, "", read_list<std::string>(guide, path)};
    if (kind == GuideKind::json_object) return {kind};
    nb::object text = nb::borrow(guide);
    if (kind == GuideKind::json && nb::hasattr(text, "model_json_schema")) {
      text = text.attr("model_json_schema")();  // A Pydantic model.
    }
    if ((kind == GuideKind::json || kind == GuideKind::structural_tag) &&
        nb::isinstance<nb::dict>(text)) {
      text = nb::module_::import_("json").attr("dumps")(text);
    }
    return {kind, read<std::string>(text, path)};
  }

  nb::dict as_dict() const {
    if (!nb::isinstance<nb::dict>(value_)) refuse_type(name_, "a dict", value_);
    return nb::borrow<nb::dict>(value_);
  }

  [[noreturn]] void refuse_value() const {
    const nb::str shown(nb::module_::import_("reprlib").attr("repr")(value_));
    throw InvalidRequest(std::string(name_),
                         "must be " + parameter_.type_text() + ", got " + shown.c_str());
  }

  nb::handle value_;
  std::string_view name_;
  const Parameter& parameter_;
};

template <typename T>
nb::object to_python(const T& value) {
  return nb::cast(value);
}

nb::object to_python(LogprobsMode mode) {
  return nb::str(mode == LogprobsMode::raw ? "raw" : "processed");
}

nb::object to_python(EarlyStopping mode) {
  if (mode == EarlyStopping::never) return nb::str("never");
  return nb::bool_(mode == EarlyStopping::at_once);
}

nb::object to_python(const GuidedDecoding& guided) {
  nb::dict guides;
  guides[nb::cast(to_string(guided.kind))] =
      guided.kind == GuideKind::choice        ? nb::cast(guided.choices)
      : guided.kind == GuideKind::json_object ? nb::cast(true)
                                              : nb::cast(guided.guide);
  return guides;
}

struct Hints {
  template <typename T>
  using F = ParamField<T>;
  template <typename T>
  using List = ParamField<std::vector<T>>;

  template <std::integral T>
  TypeHints operator()(F<T>) const {
    return {"int", "int"};
  }
  template <std::integral T>
  TypeHints operator()(List<T>) const {
    return {"collections.abc.Sequence[int]", "list[int]"};
  }
  TypeHints operator()(F<bool>) const { return {"bool", "bool"}; }
  TypeHints operator()(F<double>) const { return {"float", "float"}; }
  TypeHints operator()(List<float>) const { return {"typing.Any", "list[float]"}; }
  TypeHints operator()(List<std::string>) const {
    return {"str | collections.abc.Sequence[str]", "list[str]"};
  }
  TypeHints operator()(List<std::vector<TokenId>>) const {
    return {
        "collections.abc.Sequence[int] | collections.abc.Sequence[collections.abc.Sequence[int]]",
        "list[list[int]]"};
  }
  TypeHints operator()(F<std::map<TokenId, double>>) const {
    return {"dict[int, float]", "dict[int, float]"};
  }
  TypeHints operator()(F<std::string>) const { return {"str", "str"}; }
  TypeHints operator()(F<LogprobsMode>) const { return {"str", "str"}; }
  TypeHints operator()(F<EarlyStopping>) const { return {"bool | int | str", "bool | str"}; }
  TypeHints operator()(F<GuidedDecoding>) const {
    return {"dict[str, typing.Any]", "dict[str, typing.Any]"};
  }
};

}  // namespace

void set_param(SamplingParams& params, const Parameter& parameter, nb::handle value) {
  std::visit(
      [&](auto member) {
        (params.*member).reset();
        if (!value.is_none()) ParamReader(value, parameter).into(params.*member);
      },
      parameter.field);
}

nb::object get_param(const SamplingParams& params, const Parameter& parameter) {
  if (!parameter.is_set(params)) return nb::none();
  return std::visit([&](auto member) { return to_python(*(params.*member)); }, parameter.field);
}

TypeHints type_hints(const Parameter& parameter) { return std::visit(Hints{}, parameter.field); }

}  // namespace tokendraw::python
