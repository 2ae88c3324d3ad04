// What a request's reasoning markers mean for the tokens that it may draw: the close that
// thinking_token_budget forces, and a guide that applies to the answer alone.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/token_index.h"
#include "text/reasoning_cursor.h"
#include "tokendraw/request.h"

namespace tokendraw::engine {

struct PreparedRequest;

// A request's markers, in its model's tokens.
struct Reasoning {
  // A token of a marker as the tokenizer writes it, and how much of the marker comes before it.
  struct MarkerToken {
    TokenId token;
    std::size_t matched;
  };

  // Throws InvalidRequest if the model cannot write the markers.
  Reasoning(const ReasoningMarkers& markers, const PreparedRequest& prepared,
            const TokenIndex& index);
  Reasoning(const Reasoning&) = delete;

  const Tokenizer& tokenizer;
  const std::string open;  // Both are bare.
  const std::string close;
  const ReasoningCursor start;
  std::vector<MarkerToken> open_tokens;
  std::vector<MarkerToken> close_tokens;
  std::shared_ptr<const TokenIndex::Straddlers> straddlers;  // Only with a guide.
};

// Sets prepared.reasoning, if the model may reason, and the budget's Vocabulary::force_next. Throws
// InvalidRequest.
void prepare_reasoning(const std::optional<ReasoningMarkers>& markers, PreparedRequest& prepared,
                       const TokenIndex& index);

// Lets the model reason freely, and then holds its answer to `guide`.
std::unique_ptr<Constraint> after_reasoning(std::shared_ptr<const Reasoning> reasoning,
                                            std::unique_ptr<Constraint> guide);

}  // namespace tokendraw::engine
