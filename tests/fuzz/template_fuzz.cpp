// The input is a template, then perhaps a null byte and a JSON object of variables. Rendering it
// either fails with an Error or gives valid UTF-8.
#include <cstdint>
#include <cstdlib>

#include "text/jinja/from_json.h"
#include "text/jinja/template.h"
#include "text/utf8.h"

namespace jinja = tokendraw::jinja;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  constexpr std::string_view kUsualVariables = R"({
      "messages": [{"role": "system", "content": " Be brief.\n"},
                   {"role": "user", "content": "héllo 世界 🙂", "name": "a"},
                   {"role": "assistant", "content": "<think>1</think>2"}],
      "tools": [{"name": "f", "limits": [1, -2.5, null, true]}],
      "add_generation_prompt": true, "bos_token": "<s>", "eos_token": "</s>"})";
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::size_t end = input.find('\0');
  try {
    const jinja::Block program = jinja::parse(input.substr(0, end));
    // Small limits keep each run short.
    const jinja::Budget budget({.steps = 20'000, .text_bytes = 1 << 16, .memory_bytes = 1 << 20});
    const jinja::Value variables =
        jinja::from_json(end == std::string::npos ? kUsualVariables : input.substr(end + 1));
    if (!tokendraw::is_utf8(jinja::render(program, variables.as_dict()))) std::abort();
  } catch (const jinja::Error& error) {
    if (!tokendraw::is_utf8(error.what())) std::abort();
  }
  return 0;
}
