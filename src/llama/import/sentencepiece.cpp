#include "llama/import/sentencepiece.h"

#include <array>
#include <nlohmann/json.hpp>
#include <unordered_set>

#include "llama/import/byte_reader.h"
#include "text/utf8.h"

namespace tokendraw::llama {
namespace {

constexpr std::size_t kMaxPieces = 1 << 20;
constexpr std::size_t kMaxPieceBytes = 256;  // Finding a piece's merges takes its length squared.

// A small file can imply very many merges. Gemma 3 has 515,000.
constexpr std::size_t kMaxMerges = 1 << 21;
constexpr std::size_t kMaxMergeBytes = 1 << 25;

// The field numbers and values of sentencepiece_model.proto.
constexpr std::uint64_t kPieces = 1, kTrainer = 2, kNormalizer = 3;
constexpr std::uint64_t kPieceText = 1, kPieceType = 3, kModelType = 3, kCharacterMap = 2;
constexpr std::uint64_t kBosId = 41, kEosId = 42;
constexpr std::uint64_t kUnknown = 2, kControl = 3, kUserDefined = 4, kBpe = 2;

struct ProtoField {
  std::uint64_t number = 0;
  std::uint64_t integer = 0;
  std::string_view bytes;
};

std::uint64_t take_varint(ByteReader& reader) {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const std::uint64_t byte = reader.number(1);
    value |= (byte & 0x7F) << shift;
    if (byte < 0x80) return value;
  }
  throw std::runtime_error("a number is too long");
}

ProtoField take_field(ByteReader& reader) {
  const std::uint64_t tag = take_varint(reader);
  switch (tag & 7) {
    case 0:
      return {tag >> 3, take_varint(reader)};
    case 1:
      return {tag >> 3, reader.number(8)};
    case 2:
      return {tag >> 3, 0, reader.take(take_varint(reader))};
    case 5:
      return {tag >> 3, reader.number(4)};
    default:
      throw std::runtime_error("it is not a SentencePiece model");
  }
}

ProtoField last_field(std::string_view message, std::uint64_t number, std::uint64_t fallback = 0) {
  ProtoField last{.integer = fallback};
  for (ByteReader reader(message); !reader.rest().empty();) {
    if (const ProtoField field = take_field(reader); field.number == number) last = field;
  }
  return last;
}

// Any two pieces that make a third are a merge, and the earlier the third, the better.
nlohmann::json merges_of(const std::vector<std::string_view>& pieces) {
  const std::unordered_set<std::string_view> known(pieces.begin(), pieces.end());
  std::vector<std::array<std::string_view, 2>> merges;
  std::size_t bytes = 0;
  for (const std::string_view piece : pieces) {
    for (std::size_t cut = 1; cut < piece.size(); ++cut) {
      const std::string_view left = piece.substr(0, cut), right = piece.substr(cut);
      if (!known.contains(left) || !known.contains(right)) continue;
      bytes += piece.size();
      if (merges.size() == kMaxMerges || bytes > kMaxMergeBytes) {
        throw std::runtime_error("its pieces make too many merges: the limits are " +
                                 std::to_string(kMaxMerges) + " merges and " +
                                 std::to_string(kMaxMergeBytes) + " bytes");
      }
      merges.push_back({left, right});
    }
  }
  return merges;
}

nlohmann::json convert_model(std::string_view bytes) {
  const std::string_view trainer = last_field(bytes, kTrainer).bytes;
  if (last_field(trainer, kModelType).integer != kBpe) {
    throw std::runtime_error("it is not a BPE model");
  }
  if (!last_field(last_field(bytes, kNormalizer).bytes, kCharacterMap).bytes.empty()) {
    throw std::runtime_error("it normalizes text with a table of its own");
  }
  nlohmann::json tokenizer = nlohmann::json::parse(R"({
      "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
      "model": {"byte_fallback": true, "vocab": {}}, "added_tokens": []})");
  nlohmann::json& model = tokenizer["model"];
  std::vector<std::string_view> pieces;
  for (ByteReader reader(bytes); !reader.rest().empty();) {
    const ProtoField field = take_field(reader);
    if (field.number != kPieces) continue;
    const std::string_view piece = last_field(field.bytes, kPieceText).bytes;
    if (pieces.size() == kMaxPieces || piece.size() > kMaxPieceBytes || !is_utf8(piece) ||
        !model["vocab"].emplace(piece, pieces.size()).second) {
      throw std::runtime_error("piece " + std::to_string(pieces.size()) +
                               " is one too many, too long, repeated or not UTF-8");
    }
    const std::uint64_t type = last_field(field.bytes, kPieceType).integer;
    if (type == kUnknown || type == kControl || type == kUserDefined) {
      tokenizer["added_tokens"].push_back({{"id", pieces.size()},
                                           {"content", piece},
                                           {"special", type != kUserDefined},
                                           {"normalized", false}});
    }
    pieces.push_back(piece);
  }
  model["merges"] = merges_of(pieces);
  const std::uint64_t bos = last_field(trainer, kBosId, 1).integer;
  const std::uint64_t eos = last_field(trainer, kEosId, 2).integer;
  if (bos < pieces.size()) tokenizer["roles"]["bos_token"] = pieces[bos];
  if (eos < pieces.size()) tokenizer["roles"]["eos_token"] = pieces[eos];
  return tokenizer;
}

}  // namespace

JsonValue read_sentencepiece(std::string_view bytes) {
  try {
    return {convert_model(bytes), "tokenizer.model"};
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(std::string("tokenizer.model cannot be read: ") + error.what());
  }
}

}  // namespace tokendraw::llama
