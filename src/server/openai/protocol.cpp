#include "server/openai/protocol.h"

#include <ctime>

#include "chat/conversation_json.h"
#include "json/fields.h"
#include "params/validate.h"
#include "server/openai/reply_writer.h"
#include "server/openai/responses/writer.h"
#include "server/service/json_text.h"
#include "text/detokenizer.h"

namespace tokendraw::server::openai {
namespace {

// OpenAI samples unless told otherwise, and its penalties count only the output.
const ParamSource kDefaults{"OpenAI default",
                            {.temperature = 1.0, .prompt_ignore_length = INT32_MAX}};

SamplingParams merged_params(const Service& service, Call& call) {
  return merge(service.sources(std::move(call.params), kDefaults));
}

void require_prompt(const Call& call) {
  if (!call.prompts.empty() || !call.conversation.messages.empty()) return;
  throw ApiError(400, "is required", "prompt").with_aliases(call.aliases);
}

// What each request's choices start with, as ReplyWriter takes it.
std::vector<std::optional<std::string>> echoes_of(const Call& call) {
  if (call.reply.endpoint == Endpoint::chat) {
    const auto& [messages, options] = call.conversation;
    if (!call.reply.echo || !options.continue_final_message) return {std::string()};
    const std::string last = messages.back().text();
    // The context does not bound a message that the prompt is truncated from.
    const auto copies = static_cast<double>(call.params.n.value_or(1));
    if (copies * static_cast<double>(last.size()) > static_cast<double>(kMaxEchoBytes)) {
      throw InvalidRequest(
          "echo", fmt::format("is limited to {} bytes over all choices; lower n", kMaxEchoBytes));
    }
    return {last};
  }
  std::vector<std::optional<std::string>> echoes;
  for (const auto& prompt : call.prompts) {
    const auto* text = std::get_if<std::string>(&prompt);
    if (!call.reply.echo || call.params.detokenize == false) {
      echoes.emplace_back("");
    } else if (text && !call.params.truncate_prompt_tokens) {
      echoes.emplace_back(*text);
    } else {
      echoes.emplace_back();
    }
  }
  return echoes;
}

HttpReply tokenize(const Service& service, const Json& body) {
  allow_keys(body, "body", with_conversation_keys({"model", "prompt", "add_special_tokens"}));
  const Call call = read_call(body, endpoint_of(body));
  require_prompt(call);
  const bool adds_special = call.params.add_special_tokens.value_or(true);
  const std::vector<TokenId> tokens =
      call.conversation.messages.empty()
          ? service.engine().tokenizer().encode(json_as<std::string>(body["prompt"], "prompt"),
                                                adds_special)
          : service.chat().encode(call.conversation, adds_special);
  std::string out = fmt::format(R"({{"count":{},"max_model_len":{},"tokens":)", tokens.size(),
                                service.engine().limits().max_seq_len);
  append_integers(out, tokens);
  out += '}';
  return {std::move(out)};
}

HttpReply detokenize_tokens(const Service& service, const Json& body) {
  allow_keys(body, "body", {"model", "tokens", "skip_special_tokens"});
  const Tokenizer& tokenizer = service.engine().tokenizer();
  const auto tokens = json_as_list<TokenId>(member(body, "tokens"), "tokens");
  if (tokens.size() > kMaxListEntries) {
    throw InvalidRequest("tokens", fmt::format("is limited to {} ids", kMaxListEntries));
  }
  check_ids("tokens", tokens, tokenizer.info().size);
  const std::string text = detokenize(tokenizer, tokens, flag(body, "skip_special_tokens", false));
  return {fmt::format(R"({{"prompt":{}}})", json_string(text))};
}

}  // namespace

ChatRequest make_chat_request(const Service& service, Call& call) {
  // The engine blames the guide, which the tools have become.
  if (!call.conversation.options.tools.empty() && !call.params.guided_decoding) {
    call.aliases.emplace_back("guided_decoding", "tools");
  }
  return with_aliases(call.aliases, [&] {
    return service.chat().build(call.conversation, merged_params(service, call));
  });
}

std::optional<Draft> predicted_draft(const Call& call, const Engine& engine) {
  if (!call.prediction) return std::nullopt;
  // No more of it than the context holds could ever be checked.
  std::vector<TokenId> tokens = engine.tokenizer().encode(*call.prediction, false);
  tokens.resize(std::min(tokens.size(), engine.limits().max_seq_len));
  if (tokens.empty()) return std::nullopt;
  return Draft{std::move(tokens)};
}

StartedCall start_call(Service& service, Call call) {
  const Endpoint endpoint = call.reply.endpoint;
  require_prompt(call);
  if (call.reply.model.empty()) call.reply.model = service.model_name();
  auto echoes = echoes_of(call);

  auto [shared, reader] = endpoint != Endpoint::completions
                              ? make_chat_request(service, call)
                              : ChatRequest{{.params = merged_params(service, call)}};
  shared.trace_beams = call.reply.beam_tree;
  shared.trace_drafts = call.reply.draft_token_ids;
  shared.forced_token_ids = std::move(call.forced_token_ids);
  SamplingParams& params = shared.params;
  if (endpoint == Endpoint::completions && call.reply.echo && !params.prompt_logprobs &&
      params.logprob_count()) {
    params.prompt_logprobs = params.logprobs.value_or(0);
  }
  shared.draft = predicted_draft(call, service.engine());

  const auto answer = [&, &request = shared](auto writer) {
    std::vector<Prompt> prompts;
    for (auto& prompt : call.prompts) {
      std::visit([&](auto& given) { prompts.emplace_back(std::move(given)); }, prompt);
    }
    auto group = service.submit(std::move(request), std::move(prompts), std::move(call.aliases));
    return answer_with(std::move(group), std::move(writer), call.reply.stream);
  };
  if (endpoint == Endpoint::responses) {
    return {answer(responses::ResponseWriter(call.reply, std::move(call.response), params, reader,
                                             service.engine().tokenizer())),
            std::move(reader)};
  }
  return {answer(ReplyWriter(call.reply, params, std::move(echoes), reader, service.engine())),
          std::move(reader)};
}

Answer complete(Service& service, const Json& body, Endpoint endpoint) {
  return start_call(service, read_call(body, endpoint)).answer;
}

std::vector<ParamSource> body_sources(const Service& service, const Json& body) {
  return service.sources(read_call(body, endpoint_of(body)).params, kDefaults);
}

Protocol make_protocol(Service& service) {
  const std::string model = fmt::format(
      R"({{"id":{},"object":"model","created":{},"owned_by":"tokendraw","max_model_len":{}}})",
      json_string(service.model_name()), std::time(nullptr), service.engine().limits().max_seq_len);
  const auto list_models = [model](const HttpRequest&) {
    return HttpReply{fmt::format(R"({{"object":"list","data":[{}]}})", model)};
  };
  const auto get_model = [model, &service](const HttpRequest& request) {
    if (request.arguments.front() == service.model_name()) return HttpReply{model};
    throw service.unknown_model();
  };
  const auto post = [&service](const char* path, auto handle, auto... more) {
    return Route{"POST", path, [=, &service](const HttpRequest& request) -> Answer {
                   return handle(service, parse_json(request.body), more...);
                 }};
  };
  return {.routes = {post("/v1/completions", complete, Endpoint::completions),
                     post("/v1/chat/completions", complete, Endpoint::chat),
                     post("/v1/responses", complete, Endpoint::responses),
                     post("/tokenize", tokenize),
                     post("/detokenize", detokenize_tokens),
                     {"GET", "/v1/models", list_models},
                     {"GET", "/v1/models/{name...}", get_model}},
          .error_reply = error_reply};
}

}  // namespace tokendraw::server::openai
