#include "llama/llama_tokenizer.h"

#include <cctype>

#include "llama/gguf/keys.h"
#include "llama/runtime.h"
#include "text/utf8.h"
#include "tokendraw/error.h"
#include "tokenizer/bpe_tokenizer.h"
#include "tokenizer/unicode.h"

namespace tokendraw::llama {
namespace {

// For some pre-tokenizers libllama uses std::regex, which recurses for each character of a match.
constexpr std::size_t kMaxRun = 4096;

TokenizerInfo info_of(const llama_vocab* vocab, const Metadata& metadata) {
  TokenizerInfo info;
  const TokenId size = llama_vocab_n_tokens(vocab);
  info.size = size;
  const auto if_valid = [size](TokenId id) {
    return id >= 0 && id < size ? std::optional(id) : std::nullopt;
  };
  info.bos_id = if_valid(llama_vocab_bos(vocab));
  info.eos_id = if_valid(llama_vocab_eos(vocab));
  for (TokenId id = 0; id < size; ++id) {
    if (llama_vocab_is_eog(vocab, id)) info.eos_ids.push_back(id);
  }
  info.adds_space_prefix = metadata.flag("tokenizer.ggml.add_space_prefix")
                               .value_or(llama_vocab_type(vocab) == LLAMA_VOCAB_TYPE_SPM);
  info.chat_template = metadata.text("tokenizer.chat_template").value_or("");
  return info;
}

class LlamaTokenizer final : public Tokenizer {
 public:
  LlamaTokenizer(Weights weights, TokenizerInfo info, std::vector<bpe::TokenType> types)
      : weights_(std::move(weights)),
        vocab_(llama_model_get_vocab(weights_.get())),
        info_(std::move(info)),
        pieces_(info_.size),
        types_(std::move(types)) {
    types_.resize(info_.size, bpe::TokenType::normal);
    for (TokenId id = 0; has(id); ++id) {
      const llama_token_attr repaired = llama_vocab_get_attr(vocab_, id);
      // libllama makes text of Gemma 4's </s>, and would not encode it as a special token.
      const bool is_text = (repaired & LLAMA_TOKEN_ATTR_NORMAL) != 0;
      types_[id] = promoted_type(is_text ? bpe::TokenType::normal : types_[id], repaired);
      std::string& piece = pieces_[id];
      piece.resize(-llama_token_to_piece(vocab_, id, piece.data(), 0, 0, true));
      llama_token_to_piece(vocab_, id, piece.data(), static_cast<int>(piece.size()), 0, true);
    }
  }

  const TokenizerInfo& info() const override { return info_; }

  std::vector<TokenId> encode(std::string_view text, bool add_special_tokens) const override {
    return tokenize(text, add_special_tokens, true);
  }

  std::vector<TokenId> encode_plain(std::string_view text, std::optional<TokenId> previous,
                                    std::optional<TokenId> next) const override {
    const auto strips = [&](std::optional<TokenId> token, llama_token_attr side) {
      return token && (llama_vocab_get_attr(vocab_, *token) & side) != 0;
    };
    const auto is_space = [](std::string_view character) {
      return std::isspace(static_cast<unsigned char>(character[0])) != 0;
    };
    if (strips(previous, LLAMA_TOKEN_ATTR_RSTRIP)) text = strip_start(text, is_space);
    if (strips(next, LLAMA_TOKEN_ATTR_LSTRIP)) text = strip_end(text, is_space);
    return tokenize(text, false, false);
  }

  std::string_view piece(TokenId token) const override {
    return has(token) ? pieces_[token] : std::string_view();
  }

  bool is_special(TokenId token) const override {
    return has(token) &&
           (types_[token] == bpe::TokenType::control || types_[token] == bpe::TokenType::unknown);
  }

 private:
  bool has(TokenId token) const { return static_cast<std::size_t>(token) < info_.size; }

  std::vector<TokenId> tokenize(std::string_view text, bool add_special_tokens,
                                bool parse_special) const {
    bpe::check_text(text);
    if (llama_vocab_type(vocab_) == LLAMA_VOCAB_TYPE_BPE && bpe::longest_run(text) > kMaxRun) {
      throw InvalidRequest("prompt",
                           "has over 4096 letters, digits, spaces or symbols in a row, which this "
                           "model's tokenizer cannot take");
    }
    const Guard guard;
    std::vector<TokenId> ids(text.size() + 4);
    const auto run = [&] {
      return llama_tokenize(vocab_, text.empty() ? "" : text.data(), static_cast<int>(text.size()),
                            ids.data(), static_cast<int>(ids.size()), add_special_tokens,
                            parse_special);
    };
    int count = run();
    if (count < 0) {
      ids.resize(-count);
      count = run();
    }
    return {ids.begin(), ids.begin() + count};
  }

  Weights weights_;
  const llama_vocab* vocab_;
  TokenizerInfo info_;
  std::vector<std::string> pieces_;
  std::vector<bpe::TokenType> types_;
};

}  // namespace

std::shared_ptr<const Tokenizer> make_tokenizer(const Metadata& metadata, const Weights& weights) {
  if (auto vocabulary = read_imported_vocabulary(metadata)) {
    return bpe::make_tokenizer(std::move(*vocabulary));
  }
  const llama_vocab* vocab = llama_model_get_vocab(weights.get());
  if (llama_vocab_type(vocab) == LLAMA_VOCAB_TYPE_NONE) {
    throw std::runtime_error("the file has no tokenizer");
  }
  const TokenizerInfo info = info_of(vocab, metadata);
  auto vocabulary = read_standard_vocabulary(metadata, vocab);
  if (!vocabulary) {
    return std::make_shared<LlamaTokenizer>(weights, info, read_token_types(metadata));
  }
  vocabulary->info = info;
  if (info.bos_id && llama_vocab_get_add_bos(vocab)) vocabulary->before = {*info.bos_id};
  if (info.eos_id && llama_vocab_get_add_eos(vocab)) vocabulary->after = {*info.eos_id};
  return bpe::make_tokenizer(std::move(*vocabulary));
}

}  // namespace tokendraw::llama
