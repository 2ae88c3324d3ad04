#include "server/service/request_group.h"

#include <utility>

#include "engine/handover.h"

namespace tokendraw::server {
namespace {

// An ApiError keeps its status on its way through the engine.
ApiError error_of(const RequestFailure& failure) {
  try {
    std::rethrow_exception(failure.cause);
  } catch (const ApiError& error) {
    return error;
  } catch (const InvalidRequest& error) {
    return ApiError(error);
  } catch (const Overloaded& error) {
    return {503, error.what()};
  } catch (...) {
    return {500, failure.message};
  }
}

std::size_t count_logprobs(const std::vector<LogprobRecord>& records) {
  return records.empty() ? 0 : records.size() * (records.back().top.size() + 1);
}

}  // namespace

std::size_t count_values(const Output& output) {
  std::size_t count = output.prompt_token_ids.size() + count_logprobs(output.prompt_logprobs) +
                      output.context_logits.size();
  for (const SequenceOutput& sequence : output.outputs) {
    count += sequence.token_ids.size() + count_logprobs(sequence.logprobs) +
             sequence.generation_logits.size();
  }
  for (const auto& step : output.beam_steps) count += step.size();
  if (output.handover) count += output.handover->state.size() / sizeof(float);
  return count;
}

RequestGroup::RequestGroup(std::vector<Generation> generations, FieldAliases aliases,
                           Metrics& metrics, Reservation logits)
    : logits_(std::move(logits)),
      aliases_(std::move(aliases)),
      metrics_(metrics),
      unchecked_(generations.size()),
      unfinished_(generations.size()) {
  members_.reserve(generations.size());
  for (Generation& generation : generations) members_.push_back({std::move(generation)});
}

RequestGroup::~RequestGroup() {
  for (std::size_t i = 0; i < unfinished_; ++i) metrics_.count_cancelled();
}

void RequestGroup::on_output(const std::function<void()>& notify) {
  for (Member& member : members_) member.generation.on_news(notify);
}

void RequestGroup::gather() {
  if (error_) return;
  for (Member& member : members_) {
    std::optional<Output> chunk = member.generation.poll();
    if (!chunk) continue;
    if (!std::exchange(member.checked, true)) --unchecked_;
    if (chunk->finished) --unfinished_;
    if (const auto& failure = chunk->failure) {
      cancel();
      error_ = error_of(*failure).with_aliases(aliases_);
      return;
    }
    if (chunk->finished) metrics_.count_finished(chunk->usage);
    if (member.untaken) {
      member.untaken->append(std::move(*chunk));
    } else {
      member.untaken = std::move(chunk);
    }
  }
}

std::vector<RequestGroup::Chunk> RequestGroup::take_chunks() {
  gather();
  if (error_) throw ApiError(*error_);
  std::vector<Chunk> chunks;
  if (unchecked_ > 0) return chunks;
  for (std::size_t i = 0; i < members_.size(); ++i) {
    if (auto& untaken = members_[i].untaken) {
      chunks.push_back({i, std::move(*untaken)});
      untaken.reset();
    }
  }
  return chunks;
}

std::optional<std::vector<Output>> RequestGroup::take_whole() {
  gather();
  if (error_) throw ApiError(*error_);
  if (!finished()) return std::nullopt;
  std::vector<Output> outputs;
  outputs.reserve(members_.size());
  for (Member& member : members_) outputs.push_back(std::move(member.untaken.value()));
  return outputs;
}

std::size_t RequestGroup::untaken_bytes() {
  gather();
  std::size_t values = 0;
  for (const Member& member : members_)
    values += member.untaken ? count_values(*member.untaken) : 0;
  return values * sizeof(float);
}

void RequestGroup::cancel() {
  for (Member& member : members_) member.generation.cancel();
}

}  // namespace tokendraw::server
