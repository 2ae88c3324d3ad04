// A request body, through the OpenAI or the LMI parser and the parameters' checks. It must be read
// or refused by name, and what was read must survive being written and read again. A chat also
// becomes a request, in which no text may have made a special token.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "json/params_json.h"
#include "server/lmi/call.h"
#include "server/openai/call.h"
#include "support/piece_tokenizer.h"
#include "tokendraw/error.h"
#include "tokendraw/explain.h"

namespace {

// It writes one <|end|>, after all that it does to the messages' text.
constexpr const char* kTemplate = R"(
{%- for tool in tools or [] %}{{ tool | tojson }}{% endfor %}
{%- for m in messages %}
  {{- '<' ~ m.name ~ '>' ~ m.reasoning_content ~ m.content | trim | replace('/think', '') | lower }}
  {%- for call in m.tool_calls or [] %}<call>{{ call.function | tojson }}</call>{% endfor %}
{%- endfor %}{{ '<|end|>' }}{{ '<think>' if enable_thinking }}{# </think> #})";

void check_chat(const tokendraw::Conversation& conversation,
                const tokendraw::SamplingParams& params) {
  using namespace tokendraw;
  constexpr TokenId kEnd = 256;
  static const test::PieceTokenizer kTokenizer(test::byte_pieces({"<|end|>"}), {.eos_ids = {kEnd}});
  static const ChatRequestBuilder kBuilder(kTokenizer, {kTemplate});
  const ChatRequest chat = kBuilder.build(conversation, params);
  const auto count = std::ranges::count(std::get<std::vector<TokenId>>(chat.request.prompt), kEnd);
  if (count != (conversation.options.continue_final_message ? 0 : 1)) std::abort();
}

}  // namespace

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
      openai::Call call = openai::read_call(body, openai::endpoint_of(body));
      if (!call.conversation.messages.empty()) check_chat(call.conversation, call.params);
      request.params = std::move(call.params);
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
