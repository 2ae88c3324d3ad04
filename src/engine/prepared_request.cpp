#include "engine/prepared_request.h"

#include <algorithm>
#include <string>
#include <utility>

#include "decode/dry.h"
#include "decode/fresh_seed.h"
#include "engine/bad_words.h"
#include "engine/reasoning.h"
#include "params/validate.h"
#include "text/digest.h"
#include "tokendraw/draft.h"
#include "tokendraw/error.h"

namespace tokendraw::engine {
namespace {

using std::to_string;

void check_works_with_images(const Request& request) {
  const SamplingParams& params = request.params;
  for (const auto& [field, is_set] :
       {std::pair("prompt_logprobs", params.prompt_logprobs.has_value()),
        {"return_context_logits", params.return_context_logits.value_or(false)},
        {"truncate_prompt_tokens", params.truncate_prompt_tokens.has_value()}}) {
    if (is_set) throw InvalidRequest(field, "does not work with an image in the prompt");
  }
}

void check_tiles(const PreparedRequest& prepared, const ModelLimits& limits) {
  if (is_image_token(prepared.prompt.back())) {
    throw InvalidRequest("prompt", "must have text after its last image");
  }
  if (const std::size_t tile = prepared.images.longest_whole_tile();
      tile > limits.max_batch_tokens) {
    throw InvalidRequest("image", "needs " + to_string(tile) +
                                      " tokens in one pass, and max_num_tokens is " +
                                      to_string(limits.max_batch_tokens));
  }
}

void read_prompt(Request& request, const ImageEncoder* encoder, const ImageLimits& limits,
                 PreparedRequest& prepared) {
  const SamplingParams& params = request.params;
  const Tokenizer& tokenizer = *prepared.tokenizer;
  const bool adds_special = params.add_special_tokens.value_or(true);
  std::vector<TokenId>& tokens = prepared.prompt;
  if (const auto* text = std::get_if<std::string>(&request.prompt)) {
    tokens = tokenizer.encode(*text, adds_special);
  } else if (const auto* parts = std::get_if<MediaPrompt>(&request.prompt)) {
    prepared.images = {*parts, adds_special, tokenizer, encoder, limits, prepared.salt, tokens};
  } else {
    tokens = std::move(std::get<std::vector<TokenId>>(request.prompt));
  }
  if (!prepared.images.empty()) {
    check_works_with_images(request);
    prepared.text_around_images = without_images(tokens);
  }
  check_ids("prompt", prepared.text_prompt(), prepared.vocabulary.size);
  if (tokens.empty()) {
    const std::optional<TokenId> bos = tokenizer.info().bos_id;
    if (!bos)
      throw InvalidRequest("prompt", "is empty, and the model has no BOS token to begin at");
    tokens.push_back(*bos);
  }
  if (const auto tail = params.truncate_prompt_tokens;
      tail && std::cmp_less(*tail, tokens.size())) {
    tokens = std::vector(tokens.end() - *tail, tokens.end());
  }
}

// token_healing. A request that generates nothing could not give the token again, so it keeps it.
void take_back_last_token(PreparedRequest& prepared, const TokenIndex& index) {
  const TokenId last = prepared.prompt.back();
  if (prepared.params.max_tokens == 0 || is_image_token(last) || !index.is_text(last)) {
    prepared.params.token_healing.reset();
    return;
  }
  prepared.taken_back = last;
  std::vector<TokenId>& first_ids = prepared.vocabulary.first_token_ids;
  first_ids = index.starting_with(prepared.tokenizer->piece(last));
  std::iter_swap(first_ids.begin(), std::ranges::find(first_ids, last));
  prepared.prompt.pop_back();
  if (!prepared.images.empty()) prepared.text_around_images.pop_back();
  if (!prepared.prompt.empty()) return;
  const std::optional<TokenId> bos = prepared.tokenizer->info().bos_id;
  if (!bos) {
    throw InvalidRequest("token_healing",
                         "would leave no prompt, and the model has no BOS token to begin at");
  }
  prepared.prompt.push_back(*bos);
}

void spell_dry_breakers(PreparedRequest& prepared, const TokenIndex& index) {
  const auto breakers = std::exchange(prepared.params.dry_sequence_breakers, std::nullopt);
  if (!decode::uses_dry(prepared.params)) return;
  const std::vector<std::string> usual{"\n", ":", "\"", "*"};
  prepared.vocabulary.dry_breakers = index.spell_breakers(breakers.value_or(usual));
}

std::size_t checked_width(const PreparedRequest& prepared, const ModelLimits& limits,
                          const EngineOptions& options) {
  const SamplingParams& params = prepared.params;
  const bool beams = prepared.strategy == Strategy::beam_search;
  const std::size_t limit =
      beams ? std::min(limits.max_sequences, options.max_beam_width) : limits.max_sequences;
  std::size_t widest = 0;
  const auto check = [&](const char* field, std::size_t width) {
    widest = std::max(widest, width);
    if (width <= limit) return;
    throw InvalidRequest(field, "asks for " + to_string(width) + (beams ? " beams" : " sequences") +
                                    ", and this engine runs at most " + to_string(limit));
  };
  check(params.best_of ? "best_of" : "n", params.width());
  if (beams && params.beam_width_array) {
    for (const std::int64_t width : *params.beam_width_array) check("beam_width_array", width);
  }
  return widest;
}

void check_forced_tokens(const PreparedRequest& prepared) {
  check_ids("forced_token_ids", prepared.forced_token_ids, prepared.vocabulary.size);
  if (!prepared.forced_token_ids.empty() && prepared.strategy == Strategy::beam_search) {
    throw InvalidRequest("forced_token_ids", "does not work with a beam search");
  }
}

// How many tokens a sequence may generate, and what limits it.
struct Room {
  std::size_t tokens = 0;
  std::string reason;
  bool is_context = false;
};

// Sequences can take turns in the cache, so a request fits if one of them does.
Room context_room(const PreparedRequest& prepared, const ModelLimits& limits) {
  const std::size_t context = std::min(limits.max_seq_len, limits.cache_tokens);
  const std::size_t prompt = prepared.prompt.size();
  if (prompt + (prepared.params.max_tokens == 0 ? 0 : 1) > context) {
    throw ContextLengthExceeded("prompt", "the prompt is too long: its " + to_string(prompt) +
                                              " tokens leave no room in a context of " +
                                              to_string(context) +
                                              "; shorten it, or set truncate_prompt_tokens");
  }
  return {context - prompt,
          "the prompt is too long for more: it takes " + to_string(prompt) + " of a context of " +
              to_string(context),
          true};
}

void limit_to_logits(Room& room, const PreparedRequest& prepared, std::size_t max_bytes) {
  const std::size_t max_rows = max_bytes / (prepared.vocabulary.size * sizeof(float));
  const std::size_t context_rows =
      prepared.params.return_context_logits.value_or(false) ? prepared.prompt.size() : 0;
  const auto reason = [&] {
    return "a request returns at most " + to_string(max_rows) + " rows of logits";
  };
  if (context_rows > max_rows) {
    throw InvalidRequest("return_context_logits",
                         reason() + ", and the prompt has " + to_string(context_rows) + " tokens");
  }
  if (!prepared.params.return_generation_logits.value_or(false)) return;
  const std::size_t tokens = (max_rows - context_rows) / prepared.width;
  if (tokens == 0) throw InvalidRequest("return_generation_logits", reason());
  if (tokens < room.tokens) room = {tokens, "with return_generation_logits, " + reason()};
}

void fit_length(SamplingParams& params, const Room& room) {
  for (const auto& [field, asked] :
       {std::pair("max_tokens", params.max_tokens), std::pair("min_tokens", params.min_tokens)}) {
    if (!asked || std::cmp_less_equal(*asked, room.tokens)) continue;
    const std::string problem = "must be at most " + to_string(room.tokens) + " (" + room.reason +
                                "), got " + to_string(*asked);
    if (room.is_context) throw ContextLengthExceeded(field, problem);
    throw InvalidRequest(field, problem);
  }
  params.max_tokens = params.max_tokens.value_or(room.tokens);
}

LogitsProcessor blaming_the_caller(LogitsProcessor processor) {
  if (!processor) throw InvalidRequest("logits_processors", "must not hold an empty function");
  return [processor = std::move(processor)](auto prompt, auto output, auto logits) {
    try {
      processor(prompt, output, logits);
    } catch (const std::exception& error) {
      throw InvalidRequest("logits_processors", error.what());
    } catch (...) {
      throw InvalidRequest("logits_processors", "threw something that is not a std::exception");
    }
  };
}

std::string salt_of(const SamplingParams& params, const EngineOptions& options) {
  if (options.prefix_reuse == PrefixReuse::off) return to_string(decode::fresh_seed());
  return params.cache_salt ? sha256(*params.cache_salt) : "";
}

// The other parameters have been checked, and take effect where the tokens are generated.
void reduce_to_prefill(PreparedRequest& prepared) {
  prepared.params = {.seed = prepared.params.seed,
                     .max_tokens = 0,
                     .prompt_logprobs = prepared.params.prompt_logprobs,
                     .return_context_logits = prepared.params.return_context_logits};
  prepared.strategy = Strategy::greedy;
  prepared.width = 1;
}

}  // namespace

PreparedRequest prepare_request(Request request, const Tokenizer& tokenizer,
                                const TokenIndex& index, const ModelLimits& limits,
                                const ImageEncoder* encoder, const EngineOptions& options) {
  const std::size_t vocab_size = limits.vocab_size;
  PreparedRequest prepared{
      .forced_token_ids = std::move(request.forced_token_ids),
      .trace_beams = request.trace_beams,
      .trace_drafts = request.trace_drafts,
      .drafts = options.max_draft_len > 0,
      .ngram_draft_size = options.ngram_draft_size,
      .vocabulary = {.size = vocab_size,
                     .eos_ids = tokenizer.info().eos_ids,
                     .tokenizer_size = std::min(tokenizer.info().size, vocab_size)},
      .tokenizer = &tokenizer,
      .salt = salt_of(request.params, options),
      .call = request.call,
      .arrived = std::chrono::steady_clock::now()};
  request.params.validate(vocab_size);
  if (request.draft) validate_draft(request.draft->tokens, request.draft->probs, vocab_size);
  read_prompt(request, encoder, options.images, prepared);
  prepared.params = std::move(request.params);
  prepared.draft = std::move(request.draft);
  prepared.strategy = prepared.params.strategy(vocab_size);
  prepared.width = checked_width(prepared, limits, options);
  check_forced_tokens(prepared);
  if (prepared.params.token_healing == true) take_back_last_token(prepared, index);
  check_tiles(prepared, limits);

  Room room = context_room(prepared, limits);
  limit_to_logits(room, prepared, options.max_logits_bytes);
  fit_length(prepared.params, room);
  tokenize_bad_words(prepared.params, tokenizer);
  spell_dry_breakers(prepared, index);
  prepare_reasoning(request.reasoning, prepared, index);
  if (prepared.params.logprob_count())
    prepared.params.logprobs = prepared.params.logprobs.value_or(0);
  if (!prepared.params.seed) prepared.params.seed = decode::fresh_seed();
  for (LogitsProcessor& processor : request.logits_processors) {
    prepared.logits_processors.push_back(blaming_the_caller(std::move(processor)));
  }
  if (request.context_only) reduce_to_prefill(prepared);
  return prepared;
}

}  // namespace tokendraw::engine
