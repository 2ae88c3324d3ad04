#include "params.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "param_values.h"
#include "params/suggestion.h"
#include "tokendraw/error.h"

namespace tokendraw::python {
namespace {

using namespace nb::literals;

[[noreturn]] void refuse_name(const std::string& name) {
  std::vector<std::string_view> names;
  for (const Parameter& parameter : parameters()) names.push_back(parameter.name);
  throw nb::type_error((name + ": is not a parameter" + did_you_mean(name, names)).c_str());
}

Params with_values(SamplingParams params, const nb::dict& values) {
  for (const auto [key, value] : values) {
    const auto name = read<std::string>(key, "name");
    const Parameter* parameter = find_parameter(name);
    if (parameter == nullptr) refuse_name(name);
    set_param(params, *parameter, value);
  }
  params.validate();
  return {std::move(params)};
}

nb::dict to_dict(const Params& params) {
  nb::dict values;
  for (const Parameter& parameter : parameters()) {
    if (parameter.is_set(params.values))
      values[nb::cast(parameter.name)] = get_param(params.values, parameter);
  }
  return values;
}

std::string represent(const Params& params) {
  std::string text;
  for (const auto [name, value] : to_dict(params)) {
    text += nb::str("{}{}={!r}").format(text.empty() ? "" : ", ", name, value).c_str();
  }
  return "SamplingParams(" + text + ")";
}

// The type stub is made from this, so it too follows the table.
std::string signature(const std::string& method, const char* returns) {
  std::string text = "def " + method + "(self, *";
  for (const Parameter& parameter : parameters()) {
    text +=
        ", " + std::string(parameter.name) + ": " + type_hints(parameter).given + " | None = None";
  }
  return text + ") -> " + returns;
}

}  // namespace

void bind_params(nb::module_& module) {
  nb::class_<Params> type(
      module, "SamplingParams", nb::is_final(),
      "How to decode. It cannot change: replace() makes a changed copy. None is unset.");
  type.def(
          "__init__",
          [](Params* self, const nb::kwargs& values) {
            new (self) Params(with_values({}, values));
          },
          nb::sig(signature("__init__", "None").c_str()))
      .def(
          "replace",
          [](const Params& self, const nb::kwargs& values) {
            return with_values(self.values, values);
          },
          nb::sig(signature("replace", "SamplingParams").c_str()),
          "A copy with these values changed.")
      .def(
          "strategy",
          [](const Params& self, nb::handle vocab_size) {
            return to_string(self.values.strategy(
                vocab_size.is_none() ? kUnknownVocabSize : read_size(vocab_size, "vocab_size")));
          },
          "vocab_size"_a = nb::none(),
          nb::sig("def strategy(self, vocab_size: int | None = None) -> str"),
          "The name of the strategy that these values choose, such as 'top_p'.")
      .def("to_dict", to_dict, nb::sig("def to_dict(self) -> dict[str, typing.Any]"),
           "The values that are set.")
      .def("__repr__", represent)
      .def(
          "__eq__",
          [](const Params& self, nb::handle other) {
            return nb::isinstance<Params>(other) && self.values == read_params(other).values;
          },
          "other"_a.none())
      .def(
          "__getstate__", [](const Params& self) { return nb::make_tuple(to_dict(self)); },
          nb::sig("def __getstate__(self) -> tuple[dict[str, typing.Any]]"))
      .def(
          "__setstate__",
          [](Params& self, const nb::tuple& state) {
            new (&self) Params(with_values({}, nb::cast<nb::dict>(state[0])));
          },
          nb::sig("def __setstate__(self, state: tuple[dict[str, typing.Any]], /) -> None"));
  type.def("__hash__",
           [](const Params& self) { return nb::hash(nb::tuple(to_dict(self).keys())); });

  for (const Parameter& parameter : parameters()) {
    const std::string name(parameter.name);
    const std::string getter =
        "def " + name + "(self, /) -> " + type_hints(parameter).stored + " | None";
    const std::string help =
        std::string(parameter.help) + ". Unset: " + std::string(parameter.when_unset) + ".";
    type.def_prop_ro(
        name.c_str(),
        [&parameter](const Params& self) { return get_param(self.values, parameter); },
        nb::sig(getter.c_str()), help.c_str());
  }
}

}  // namespace tokendraw::python
