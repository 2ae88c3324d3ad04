#include "cli/batch/pending_result.h"

#include <algorithm>

#include "chat/reply_json.h"
#include "cli/wakeup.h"
#include "json/output_json.h"
#include "server/openai/reply_writer.h"

namespace tokendraw::cli {

std::size_t Result::count_cut_off() const {
  const Json& sequences = member(answer, "outputs");
  return std::count_if(sequences.begin(), sequences.end(),
                       [](const Json& sequence) { return sequence["finish_reason"] == "length"; });
}

void PendingResult::fail(const server::ApiError& error) {
  result_ = {.failure = RequestFailure{error.field(), error.what()},
             .reply = server::openai::error_reply(error)};
}

Json PendingResult::answer_of(const Output& output) {
  Json answer = to_json(output, tokenizer_);
  if (reader_) add_replies(answer, output, *reader_);
  return answer;
}

std::optional<Result> PendingResult::poll() {
  if (result_) return std::move(result_);
  const bool is_first_look = !std::exchange(is_watched_, true);
  if (generation_) {
    if (is_first_look) generation_->on_news(wake);
    if (auto chunk = generation_->poll()) output_.append(std::move(*chunk));
    if (!output_.finished) return std::nullopt;
    if (output_.failure) return Result{.failure = output_.failure};
    return Result{answer_of(output_)};
  }
  if (is_first_look) reply_->group->on_output(wake);
  try {
    std::optional<std::vector<Output>> outputs = reply_->group->take_whole();
    if (!outputs) return std::nullopt;
    Json answer = answer_of(outputs->front());
    if (outputs->size() > 1) {
      // Only the reply has a place for what differs by prompt.
      Json sequences = Json::array();
      for (const Output& output : *outputs) {
        Json one = answer_of(output);
        for (Json& sequence : one["outputs"]) {
          sequence["index"] = sequences.size();
          sequences.push_back(std::move(sequence));
        }
      }
      answer = Json::object({{"outputs", std::move(sequences)}});
    }
    return Result{.answer = std::move(answer), .reply = reply_->render(std::move(*outputs))};
  } catch (const server::ApiError& error) {
    fail(error);
    return std::move(result_);
  }
}

RecordStarter::RecordStarter(const PromptSettings& flags, PromptSource source,
                             const EngineSettings& settings, const StartedEngine& engine)
    : engine_(*engine.engine),
      maker_(flags, settings.chat, engine),
      source_(std::move(source)),
      // The flags stand where a server has the model's values: under a body's, and over OpenAI's.
      service_options_{.model_name = default_model_name(settings.model),
                       .chat = settings.chat,
                       .generation_config = maker_.settings().params} {}

server::Service& RecordStarter::service() {
  if (!service_) service_ = std::make_unique<server::Service>(engine_, service_options_);
  return *service_;
}

std::optional<PendingResult> RecordStarter::start(const Record& record, bool may_wait) {
  PendingResult pending;
  pending.tokenizer_ = &engine_.tokenizer();
  try {
    LineRequest request = read_request(record, source_, maker_.settings(), engine_);
    if (auto* prompt = std::get_if<Prompt>(&request)) {
      MadeRequest made = maker_.make(std::move(*prompt));
      pending.reader_ = std::move(made.reader);
      pending.generation_ = engine_.submit(std::move(made.request));
    } else {
      auto [answer, reader] =
          server::openai::start_call(service(), std::get<server::openai::Call>(std::move(request)));
      pending.reply_ = std::get<server::WholeReply>(std::move(answer));
      pending.reader_ = std::move(reader);
    }
  } catch (const std::exception&) {
    const server::ApiError error = server::ApiError::from_current_exception();
    if (error.is_temporary() && may_wait) return std::nullopt;
    pending.fail(error);
  }
  return pending;
}

}  // namespace tokendraw::cli
