// A request body, through the OpenAI or the LMI parser and the parameters' checks. It must be read
// or refused by name, and what was read must survive being written and read again.

#include <cstdint>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "json/params_json.h"
#include "server/lmi/call.h"
#include "server/openai/call.h"
#include "tokendraw/error.h"
#include "tokendraw/explain.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace tokendraw;
  namespace lmi = server::lmi;
  namespace openai = server::openai;
  constexpr std::size_t kVocabSize = 4;

  ParamSource request{"request"};
  try {
    const Json body = parse_json({reinterpret_cast<const char*>(data), size});
    ParamSource defaults{"protocol", {.temperature = 1}};
    if (body.contains("inputs") || body.contains("parameters")) {
      lmi::Call call = lmi::read_call(body, {.trtllm_defaults = true});
      request.params = std::move(call.params);
      defaults = std::move(call.defaults);
    } else {
      request.params = openai::read_call(body, openai::endpoint_of(body)).params;
    }
    const ParamSource sources[] = {request, defaults};
    explain(sources, kVocabSize);
  } catch (const InvalidRequest& error) {
    if (!Json::accept(dump_json(error.what()))) std::abort();
    return 0;
  }
  if (params_from_json(to_json(request.params)) != request.params) std::abort();
  return 0;
}
