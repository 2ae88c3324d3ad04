#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "chat/call_ids.h"
#include "chat/format/answer_plan.h"
#include "chat/format/detection.h"
#include "chat/format/plain_tools.h"
#include "chat/image_marks.h"
#include "chat/prompt_maker.h"
#include "chat/roles.h"
#include "json/values.h"
#include "tokendraw/chat.h"
#include "tokendraw/error.h"

namespace tokendraw {
namespace {

using chat::AnswerFormat;

void check_reasoning_effort(const std::string& effort) {
  if (effort.empty() || std::ranges::count(kReasoningEfforts, effort) > 0) return;
  refuse_value(effort, "reasoning_effort", "none, minimal, low, medium, high, xhigh or max");
}

std::vector<Tool> callable_tools(const ChatOptions& options) {
  std::set<std::string_view> given;
  for (const Tool& tool : options.tools) {
    if (given.insert(tool.name).second) continue;
    throw InvalidRequest("tools", "two are named " + describe_json(tool.name));
  }
  const auto& [mode, names] = options.tool_choice;
  if (mode == ToolChoice::Mode::function && names.size() != 1) {
    throw InvalidRequest("tool_choice", "must name one function");
  }
  for (const std::string& name : names) {
    if (given.contains(name)) continue;
    throw InvalidRequest("tool_choice", describe_json(name) + " is not one of the tools");
  }
  if (names.empty() || mode == ToolChoice::Mode::none) return options.tools;
  const std::set<std::string_view> allowed(names.begin(), names.end());
  std::vector<Tool> tools;
  std::ranges::copy_if(options.tools, std::back_inserter(tools),
                       [&](const Tool& tool) { return allowed.contains(tool.name); });
  return tools;
}

chat::AnswerRules answer_rules(const ChatOptions& options, std::optional<GuidedDecoding> content) {
  using enum ToolChoice::Mode;
  const ToolChoice::Mode mode = options.tool_choice.mode;
  return {.tools = callable_tools(options),
          .mode = mode == automatic ? chat::CallMode::automatic
                  : mode == none    ? chat::CallMode::none
                                    : chat::CallMode::required,
          .parallel = options.parallel_tool_calls && mode != function,
          .content = std::move(content),
          .continued = options.continue_final_message};
}

// Whether the template has no key for reasoning, and writes no markers of its own in a past turn.
bool takes_reasoning_in_content(const chat::PromptMaker& maker, const AnswerFormat& format) {
  const bool has_key = maker.keys().reasoning_content || maker.keys().thinking;
  if (has_key || format.reasoning.open.empty() || !format.content_open.empty()) return false;
  try {
    const std::string text = maker.render({{"user", "ProbeUser"}, {"assistant", "ProbeText"}},
                                          {.add_generation_prompt = false});
    return text.find(format.reasoning.close, text.rfind("ProbeUser")) == std::string::npos;
  } catch (const InvalidRequest&) {
    return false;
  }
}

// Models are trained to see their reasoning until the user speaks again, and the cache holds it.
void put_reasoning_in_content(std::vector<ChatMessage>& messages, const AnswerFormat& format) {
  const std::string& open = format.reasoning.open;
  const std::string line = open.starts_with('<') ? "\n" : "";
  for (auto message = messages.rbegin(); message != messages.rend() && message->role != "user";
       ++message) {
    if (message->role != "assistant" || message->reasoning_content.empty()) continue;
    message->content = open + line + std::exchange(message->reasoning_content, {}) + line +
                       format.reasoning.close + line + line + message->text();
  }
}

// All that a format writes around its calls and their arguments.
std::string call_markup(const AnswerFormat& format) {
  std::string text = format.calls.next + format.calls.close;
  for (const std::string& open : format.calls.opens) text += open;
  for (const std::string& after_name : format.calls.after_names) text += after_name;
  if (const auto& tags = format.tags) {
    text += tags->before_key + tags->before_string + tags->before_json + tags->after_value;
  }
  return text;
}

// What may be special tokens in the assistant's content. Templates look for reasoning there, a
// caller may open it there, and calls go there if the template does not write them.
std::vector<std::string> assistant_markers(const AnswerFormat& format,
                                           const chat::SpecialNames& names) {
  std::vector<std::string> markers{format.reasoning.open, format.reasoning.close};
  const std::string markup = format.writes_calls ? "" : call_markup(format);
  for (const auto& name : names.find(markup)) markers.emplace_back(name.text);
  return markers;
}

decltype(Request::prompt) with_images(chat::Prompt prompt, const std::vector<Image>& images) {
  if (images.empty()) return std::move(prompt.tokens);
  MediaPrompt media;
  auto from = prompt.tokens.begin();
  for (std::size_t i = 0; i < images.size(); ++i) {
    const auto to = prompt.tokens.begin() + prompt.image_places[i];
    media.parts.insert(media.parts.end(), {std::vector(std::exchange(from, to), to), images[i]});
  }
  media.parts.emplace_back(std::vector(from, prompt.tokens.end()));
  return media;
}

}  // namespace

struct ChatRequestBuilder::Impl {
  std::string problem;
  std::optional<ChatTemplate> chat_template;
  AnswerFormat format;
  std::vector<std::string> assistant_markers;
  bool knows_developer = false;
  bool inlines_reasoning = false;
  bool writes_call_ids = false;

  const ChatTemplate& usable_template() const {
    if (chat_template) return *chat_template;
    throw InvalidRequest(
        "messages", problem + "; send a prompt, or give --chat-template (chat_template in Python)");
  }

  chat::Prompt prompt(Conversation conversation, bool add_special_tokens,
                      std::vector<Image>& images) const {
    const chat::PromptMaker& maker = *usable_template().impl_;
    auto& [messages, options] = conversation;
    check_reasoning_effort(options.reasoning_effort);
    images = chat::take_images(messages);
    if (!knows_developer) messages = chat::developer_as_system(std::move(messages));
    if (inlines_reasoning) put_reasoning_in_content(messages, format);
    if (writes_call_ids) chat::shorten_call_ids(messages);
    messages = chat::with_plain_tools(format, std::move(messages), options.tools);
    if (!format.lists_tools) options.tools.clear();
    chat::refuse_dropped_roles(*chat_template, messages, options, format.takes_system);
    chat::Prompt prompt = maker.make(messages, options, add_special_tokens, assistant_markers);
    if (prompt.image_places.size() != images.size()) {
      throw InvalidRequest("messages", "have " + std::to_string(images.size()) +
                                           " images, and the chat template writes " +
                                           std::to_string(prompt.image_places.size()));
    }
    return prompt;
  }
};

ChatRequestBuilder::ChatRequestBuilder(const Tokenizer& tokenizer, ChatSettings settings) {
  const auto impl = std::make_shared<Impl>();
  impl_ = impl;
  const bool is_models_own = settings.chat_template.empty();
  if (is_models_own) settings.chat_template = tokenizer.info().chat_template;
  if (settings.chat_template.empty()) {
    impl->problem = "this model has no chat template";
    return;
  }
  try {
    impl->chat_template.emplace(tokenizer, settings);
  } catch (const InvalidRequest& error) {
    if (!is_models_own || error.field() != "chat_template") throw;
    impl->problem = std::string("this model's chat template cannot be used (") + error.what() + ")";
    return;
  }
  impl->format = chat::detect_format(*impl->chat_template, settings.chat_template, tokenizer,
                                     settings.tool_call_format);
  const chat::PromptMaker& maker = *impl->chat_template->impl_;
  impl->assistant_markers = assistant_markers(impl->format, maker.names());
  impl->inlines_reasoning = takes_reasoning_in_content(maker, impl->format);
  impl->writes_call_ids = call_markup(impl->format).find(chat::kIdHole) != std::string::npos;
  impl->knows_developer = chat::knows_developer(*impl->chat_template, settings.chat_template);
}

const std::string& ChatRequestBuilder::problem() const { return impl_->problem; }

const ChatTemplate& ChatRequestBuilder::chat_template() const { return impl_->usable_template(); }

const std::string& ChatRequestBuilder::image_placeholder() const {
  static const std::string none;
  return impl_->chat_template ? impl_->chat_template->impl_->image_placeholder() : none;
}

std::vector<TokenId> ChatRequestBuilder::encode(const Conversation& conversation,
                                                bool add_special_tokens) const {
  std::vector<Image> images;
  return chat::only_tokens(impl_->prompt(conversation, add_special_tokens, images));
}

ChatRequest ChatRequestBuilder::build(const Conversation& conversation,
                                      SamplingParams params) const {
  const auto& [messages, options] = conversation;
  impl_->usable_template();
  chat::AnswerPlan plan =
      chat::plan_answer(impl_->format, answer_rules(options, std::move(params.guided_decoding)));
  params.guided_decoding = std::move(plan.guide);
  std::vector<Image> images;
  chat::Prompt prompt =
      impl_->prompt(conversation, params.add_special_tokens.value_or(true), images);
  const std::string continued = options.continue_final_message ? messages.back().text() : "";
  ReasoningMarkers reasoning = impl_->format.reasoning.markers_after(prompt.text, continued);
  // Some templates cannot turn reasoning off.
  if (options.reasoning_effort == "none" && !reasoning.close.empty()) {
    params.thinking_token_budget = params.thinking_token_budget.value_or(0);
  }
  return {.request = {.prompt = with_images(std::move(prompt), images),
                      .params = std::move(params),
                      .reasoning = std::move(reasoning)},
          .reader = ReplyReader(std::move(plan.parser))};
}

}  // namespace tokendraw
