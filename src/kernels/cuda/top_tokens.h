// A row's best tokens in order, for top logprobs and for beams.
#pragma once

#include "kernels/cuda/list.h"

namespace tokendraw::cuda {

TOKENDRAW_DEVICE bool precedes(float logit, TokenId token, float other_logit, TokenId other_token) {
  return logit > other_logit || (logit == other_logit && token < other_token);
}

// A bitonic sort whose every exchange points the same way, so it needs no padding.
TOKENDRAW_DEVICE void sort(TokenId* tokens, float* logits, std::uint32_t count) {
  for (std::uint32_t size = 2; size / 2 < count; size *= 2) {
    for (std::uint32_t step = size / 2; step > 0; step /= 2) {
      for (std::uint32_t i = thread_index(); i < count; i += kThreads) {
        const std::uint32_t other = i ^ (step == size / 2 ? size - 1 : step);
        if (other < i || other >= count) continue;
        const float logit = logits[i];
        const TokenId token = tokens[i];
        if (precedes(logit, token, logits[other], tokens[other])) continue;
        logits[i] = logits[other], tokens[i] = tokens[other];
        logits[other] = logit, tokens[other] = token;
      }
      sync_block();
    }
  }
}

// Writes the best tokens that reach `floor` in order, at most `wanted`, and returns how many.
TOKENDRAW_DEVICE std::uint32_t top_tokens(const Row& row, float floor, std::uint32_t wanted,
                                          TokenId* tokens, float* logits) {
  if (wanted == 0) return 0;
  Shared& memory = shared();
  floor = top_k_bound(row, wanted, floor);
  std::uint32_t count = wanted <= kMaxListedK ? gather(row, wanted, floor) : kListSize + 1;
  if (count > kThreads && count <= kListSize) count = shorten_list(row, count, wanted, floor);
  if (count <= kThreads) {
    if (thread_index() < count) {
      const float logit = memory.logits[thread_index()];
      const TokenId token = memory.tokens[thread_index()];
      std::uint32_t place = 0;
      for (std::uint32_t i = 0; i < count; ++i) {
        place += precedes(memory.logits[i], memory.tokens[i], logit, token);
      }
      if (place < wanted) tokens[place] = token, logits[place] = logit;
    }
    sync_block();
    return lesser(count, wanted);
  }
  if (count <= kListSize) {
    sort(memory.tokens, memory.logits, count);
    count = lesser(count, wanted);
    for_each_listed(count, kNoFloor, [&](std::uint32_t place, float logit) {
      tokens[place] = memory.tokens[place], logits[place] = logit;
    });
    sync_block();
    return count;
  }

  // Any number of tokens may tie at the floor. A second select finds the last id that fits.
  floor = top_k_floor(row, wanted, floor);
  const std::uint32_t ties_wanted = wanted - count_reaching(row, just_above(floor));
  const std::uint32_t last_tie =
      ~select(~(row.size - 1), ~0u, ties_wanted, 0, [&](std::uint32_t, auto add) {
        for_each_token(row, floor, [&](std::uint32_t token, float logit) {
          if (logit == floor) add(~token, 1);
        });
      });
  if (thread_index() == 0) memory.count = 0;
  for_each_token(row, floor, [&](std::uint32_t token, float logit) {
    if (logit == floor && token > last_tie) return;
    const std::uint32_t place = atomic_add(memory.count, 1);
    if (place < wanted) tokens[place] = static_cast<TokenId>(token), logits[place] = logit;
  });
  count = lesser(memory.count, wanted);
  sync_block();
  sort(tokens, logits, count);
  return count;
}

}  // namespace tokendraw::cuda
