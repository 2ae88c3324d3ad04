// Constraint: the interface between the sampler and a grammar engine. Implement it to guide a
// SequenceState or a BeamSearch.
//
//   SequenceState state(params, prompt, vocabulary, std::make_unique<MyGrammar>());
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "tokendraw/types.h"

namespace tokendraw {

/// One sequence's place in a grammar. It knows nothing of EOS ids: its caller allows them exactly
/// when the text is complete.
class Constraint {
 public:
  virtual ~Constraint() = default;

  /// An independent copy, for another beam or sequence.
  virtual std::unique_ptr<Constraint> fork() const = 0;

  /// Overwrites `mask` with the tokens whose text can come next. Returns false if there are none.
  virtual bool fill_mask(std::span<std::uint32_t> mask) = 0;

  /// Moves past a token that the last mask allowed.
  virtual void accept(TokenId token) = 0;

  /// Whether the text so far satisfies the grammar. More may still be allowed, as after "12".
  virtual bool is_complete() const = 0;

  /// For drafts: some of the bytes that would have to follow `text` if that came next, or nothing
  /// if it cannot. The place in the grammar stays as it is.
  virtual std::optional<std::string> forced_after(std::string_view /*text*/) const {
    return std::nullopt;
  }
};

}  // namespace tokendraw
