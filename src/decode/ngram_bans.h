// no_repeat_ngram_size: the tokens that would repeat an n-gram of the text.
//
// An n-gram is held as its last token and a rolling hash of the rest. The hash has 122 bits, so a
// false ban is far less likely than a fault of the hardware. As in a log-structured merge tree,
// n-grams lie in sorted runs that never change, so forks share them and forking a beam is cheap:
//
//   runs_:  [ oldest, sorted ........ ] [ sorted .... ] [ sorted ]     newest_: [ unsorted ]
//           `------------- shared with forks --------------------'              copied
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "tokendraw/types.h"

namespace tokendraw::decode {

class NgramBans {
 public:
  NgramBans(std::size_t size, std::span<const TokenId> prompt);

  // How many of the last tokens append() needs.
  std::size_t reach() const { return context_size_; }

  // `recent` is the end of the text before `token`: reach() tokens or more, or else all of it.
  void append(std::span<const TokenId> recent, TokenId token);

  void append_bans(std::vector<TokenId>& bans) const;

 private:
  using Hash = std::array<std::uint64_t, 2>;

  struct Ngram {
    Hash context;
    TokenId last;

    auto operator<=>(const Ngram&) const = default;
  };
  using Run = std::vector<Ngram>;

  void record(std::span<const TokenId> recent, TokenId token);
  void seal_newest();

  std::size_t context_size_;
  Hash context_{};         // Of the last context_size_ tokens.
  Hash leaving_weight_{};  // The hash's multiplier for a token that leaves the context.
  bool has_context_;
  Run newest_;  // Unsorted.
  std::vector<std::shared_ptr<const Run>> runs_;
};

}  // namespace tokendraw::decode
