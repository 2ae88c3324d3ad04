// A request body, through the OpenAI or the LMI parser and the parameters' checks. It must be read
// or refused by name, and what was read must survive being written and read again. A chat also
// becomes a request, in which no text may have made a special token. For a response, the model
// then says the last message, and whatever is written of that must be JSON.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <sstream>

#include "json/params_json.h"
#include "server/lmi/call.h"
#include "server/openai/call.h"
#include "server/openai/responses/writer.h"
#include "support/piece_tokenizer.h"
#include "text/utf8.h"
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

void require_json(std::string_view text) {
  if (!tokendraw::Json::accept(text)) std::abort();
}

// Streams `said` in chunks of a few characters, each with a logprob.
void check_response(tokendraw::server::openai::responses::ResponseWriter writer,
                    std::string_view said) {
  using namespace tokendraw;
  const auto chunk = [](std::string_view text, std::optional<FinishReason> ending) {
    return Output{.outputs = {{.text = std::string(text),
                               .logprobs = {{.rank = 1}},
                               .finish_reason = ending,
                               .token_texts = {std::string(text)}}}};
  };
  const FinishReason ending = said.size() % 2 == 0 ? FinishReason::stop : FinishReason::length;
  require_json(decltype(writer)(writer).whole({chunk(said, ending)}));

  std::string stream;
  while (!said.empty()) {
    std::size_t size = std::min<std::size_t>(said.size(), 1 + (said.front() & 31));
    while (size < said.size() && is_continuation(said[size])) ++size;
    writer.write({0, chunk(said.substr(0, size), std::nullopt)}, stream);
    said.remove_prefix(size);
  }
  writer.write({0, chunk("", ending)}, stream);
  stream.size() % 2 == 0 ? writer.finish(stream) : writer.fail(server::kShutDown, stream);
  std::istringstream lines(stream);
  for (std::string line; std::getline(lines, line);) {
    if (line.empty() || line.starts_with("event: ")) continue;
    require_json(std::string_view(line).substr(std::string_view("data: ").size()));
  }
}

void check_chat(const tokendraw::server::openai::Call& call) {
  using namespace tokendraw;
  const Conversation& conversation = call.conversation;
  constexpr TokenId kEnd = 256;
  static const test::PieceTokenizer kTokenizer(test::byte_pieces({"<|end|>"}), {.eos_ids = {kEnd}});
  static const ChatRequestBuilder kBuilder(kTokenizer, {kTemplate});
  const ChatRequest chat = kBuilder.build(conversation, call.params);
  const auto count = std::ranges::count(std::get<std::vector<TokenId>>(chat.request.prompt), kEnd);
  if (count != (conversation.options.continue_final_message ? 0 : 1)) std::abort();
  if (call.reply.endpoint != server::openai::Endpoint::responses) return;
  check_response({call.reply, call.response, call.params, chat.reader, kTokenizer},
                 conversation.messages.back().text());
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
      if (!call.conversation.messages.empty()) check_chat(call);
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
