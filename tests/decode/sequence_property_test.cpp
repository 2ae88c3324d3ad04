#include "decode/naive.h"
#include "kernels/row_math.h"

namespace tokendraw::toys {
namespace {

Logits with_edits(Logits row, const RowEdits& edits) {
  for (std::size_t id = 0; id < row.size(); ++id) {
    if (!edits.mask.empty() && (edits.mask[id / 32] >> id % 32 & 1) == 0) row[id] = kNever;
    if (!edits.bias.empty()) row[id] += edits.bias[id];
  }
  for (const auto& [token, repetition, offset] : edits.tokens) {
    row[token] = (row[token] >= 0 ? row[token] / repetition : row[token] * repetition) + offset;
  }
  const auto& [mask, repetition, offsets] = edits.penalties;
  for (std::size_t id = 0, count = 0; count < offsets.size(); ++id) {
    if (!kernels::is_allowed(mask.data(), id)) continue;
    row[id] = kernels::apply_penalty(repetition, offsets[count++], row[id]);
  }
  return row;
}

// Two sequences grow side by side, and now and then one is replaced by a fork of the other. They
// take banned tokens too, as a caller that forces a text would.
void check_walk(const RandomRequest& request, std::mt19937& random, int steps) {
  const std::size_t vocab_size = request.vocabulary.size;
  std::vector<SequenceState> states;
  states.emplace_back(request.params, request.prompt, request.vocabulary);
  states.push_back(states[0].fork());
  Words outputs(2);
  const Model model = random_model(vocab_size, random());
  for (int i = 0; i < steps; ++i) {
    const std::size_t one = random() % 2;
    const Logits logits = model(outputs[one]);
    const RowParams row = states[one].next_row();
    ASSERT_EQ(row.position, outputs[one].size());
    const Logits actual = with_edits(logits, row.edits);
    const Logits expected = request.edited(logits, outputs[one]);
    for (std::size_t id = 0; id < vocab_size; ++id) {
      if (actual[id] != expected[id]) {
        ASSERT_NEAR(actual[id], expected[id], 1e-4 + 1e-7 * std::abs(expected[id]))
            << "token " << id << " at step " << i;
      }
    }
    if (random() % 8 == 0) {
      states[1 - one] = states[one].fork();
      outputs[1 - one] = outputs[one];
    }
    outputs[one].push_back(static_cast<TokenId>(random() % (random() % 2 ? 3 : vocab_size - 2)));
    ASSERT_EQ(states[one].accept(outputs[one].back()), Ending::none);
  }
}

// Loops with a rare slip make repeats that pass the length at which DRY's penalty stops growing.
TEST(SequenceProperty, DryEqualsItsDefinitionOnLongRepeats) {
  for (int seed = 0; seed < 24 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    RandomRequest request(random, 6);
    request.params = {.dry_multiplier = 0.5, .dry_base = seed % 2 ? 20 : 1.75};
    if (seed % 3 == 0) request.params.dry_penalty_last_n = 40 + 10 * seed;
    request.vocabulary = {.size = 6};
    Tokens text;
    const std::size_t period = 1 + seed % 7;
    for (std::size_t i = 0; i < 420; ++i) {
      const bool slips = i < period || random() % (seed % 2 ? 60 : 300) == 0;
      text.push_back(slips ? static_cast<TokenId>(random() % 3) : text[i - period]);
    }
    const std::size_t given = seed % 4 * 100;
    SequenceState state(request.params, std::span(text).first(given), request.vocabulary);
    for (std::size_t end = given; end < text.size(); state.accept(text[end++])) {
      if (end % 5 != 0) continue;
      const Logits actual = with_edits(Logits(6), state.next_row().edits);
      const auto expected = request.dry_penalties({text.begin(), text.begin() + end});
      for (std::size_t id = 0; id < 6; ++id) ASSERT_FLOAT_EQ(actual[id], -expected[id]) << end;
    }
  }
}

TEST(SequenceProperty, EditsEqualThoseWorkedOutFromTheWholeText) {
  int refused = 0;
  for (int seed = 0; seed < 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const bool is_large = seed % 10 == 0;
    const RandomRequest request(random, is_large ? 700 : 5 + seed % 60);
    if (request.has_first_token()) {
      check_walk(request, random, is_large ? 20 : 300);
    } else {
      ++refused;
      EXPECT_THROW(SequenceState(request.params, request.prompt, request.vocabulary),
                   InvalidRequest);
    }
  }
  EXPECT_GT(refused, 0);
  EXPECT_LT(refused, 30);
}

}  // namespace
}  // namespace tokendraw::toys
