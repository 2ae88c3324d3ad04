#include "server/triton/text_models.h"

#include <fmt/format.h>

#include <utility>

#include "params/validate.h"
#include "server/service/limits.h"
#include "server/triton/response_maker.h"
#include "server/triton/translate.h"
#include "text/detokenizer.h"

namespace tokendraw::server::triton {
namespace {

// Padding makes every row as long as the longest.
void check_padded_size(const WordList& lines, const char* input) {
  if (lines.size() * ResponseMaker::longest(lines) <= kMaxReplyLogits) return;
  throw InvalidRequest(input, fmt::format("pads to more than {} ids", kMaxReplyLogits));
}

void add_word_lists(ResponseMaker& maker, const char* output, const char* input,
                    const std::vector<Fields>& rows, ParamField<std::vector<std::string>> field,
                    const Tokenizer& tokenizer) {
  WordList lines;
  for (const Fields& row : rows) {
    std::vector<TokenId> ids;
    std::vector<TokenId> ends;
    for (const std::string& word : (row.*field).value_or(std::vector<std::string>())) {
      if (word.empty()) continue;
      for (const TokenId id : encode_input(tokenizer, word, false, input)) ids.push_back(id);
      ends.push_back(static_cast<TokenId>(ids.size()));
    }
    lines.push_back(std::move(ids));
    lines.push_back(std::move(ends));
  }
  check_padded_size(lines, input);
  const std::int64_t length = std::max<std::int64_t>(ResponseMaker::longest(lines), 1);
  for (std::size_t i = 0; i < lines.size(); i += 2) lines[i].resize(length, 0);
  maker.add(output, {std::ssize(rows), 2, length}, lines, -1);
}

}  // namespace

InferResponse preprocess(const InferRequest& request, const std::vector<Fields>& rows,
                         const Tokenizer& tokenizer, std::size_t vocab_size) {
  const TokenId eos = tokenizer.info().eos_id.value_or(-1);
  WordList ids;
  std::vector<std::vector<double>> biases;
  for (const Fields& row : rows) {
    if (!std::in_range<std::int32_t>(*row.max_tokens)) {
      throw InvalidRequest("REQUEST_OUTPUT_LEN", "must fit INT32");
    }
    ids.push_back(encode_input(tokenizer, *row.text, row.add_special_tokens != false, "QUERY"));
    std::map<TokenId, double> sparse;
    add_word_biases(row, tokenizer, sparse);
    if (!sparse.empty() && rows.size() * vocab_size > kMaxReplyLogits) {
      throw InvalidRequest(
          "EMBEDDING_BIAS_WORDS",
          fmt::format("a reply holds the biases of at most {} rows", kMaxReplyLogits / vocab_size));
    }
    std::vector<double>& dense = biases.emplace_back(sparse.empty() ? 0 : vocab_size);
    for (const auto& [id, bias] : sparse) dense.at(id) = bias;
  }
  check_padded_size(ids, "QUERY");

  ResponseMaker maker(*request.model, request.outputs);
  maker.add_column("REQUEST_INPUT_LEN", ids, [](const auto& line) { return line.size(); });
  const std::int64_t longest = ResponseMaker::longest(ids);
  for (std::size_t i = 0; i < rows.size(); ++i)
    ids[i].resize(longest, rows[i].pad_id.value_or(eos));
  maker.add_ragged("INPUT_ID", {std::ssize(rows)}, ids, eos);
  maker.add_column("REQUEST_OUTPUT_LEN", rows, [](const Fields& row) { return *row.max_tokens; });
  add_word_lists(maker, "BAD_WORDS_IDS", "BAD_WORDS_DICT", rows, &Fields::bad, tokenizer);
  add_word_lists(maker, "STOP_WORDS_IDS", "STOP_WORDS_DICT", rows, &Fields::stop, tokenizer);
  maker.add_ragged("EMBEDDING_BIAS", {std::ssize(rows)}, biases, 0);
  maker.add_column("OUT_END_ID", rows, [&](const Fields& row) { return row.end_id.value_or(eos); });
  maker.add_column("OUT_PAD_ID", rows, [&](const Fields& row) { return row.pad_id.value_or(eos); });
  return maker.take();
}

InferResponse postprocess(const InferRequest& request, const std::vector<Fields>& rows,
                          const Tokenizer& tokenizer) {
  std::vector<std::string> texts;
  std::size_t total = 0;
  for (const Fields& row : rows) {
    const auto& [columns, ids] = *row.beams;
    const std::vector<std::int64_t> lengths = row.beam_lengths.value_or(std::vector(
        ids.size() / std::max<std::size_t>(columns, 1), static_cast<std::int64_t>(columns)));
    if (lengths.size() * columns != ids.size()) {
      throw InvalidRequest("SEQUENCE_LENGTH", "must have one length for each beam");
    }
    total += ids.size() + lengths.size();
    if (total > kMaxListEntries) {
      throw InvalidRequest("TOKENS_BATCH", fmt::format("is limited to {} ids", kMaxListEntries));
    }
    std::size_t first = 0;
    for (const std::int64_t length : lengths) {
      if (length < 0 || std::cmp_greater(length, columns)) {
        throw InvalidRequest("SEQUENCE_LENGTH",
                             fmt::format("must be 0 to {}, got {}", columns, length));
      }
      const auto beam = std::span(ids).subspan(first, length);
      check_ids("TOKENS_BATCH", beam, tokenizer.info().size);
      texts.push_back(detokenize(tokenizer, beam, row.skip_special_tokens != false));
      first += columns;
    }
  }
  ResponseMaker maker(*request.model, request.outputs);
  maker.add_strings("OUTPUT", texts);
  return maker.take();
}

}  // namespace tokendraw::server::triton
