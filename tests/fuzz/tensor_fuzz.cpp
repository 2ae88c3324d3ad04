// A Triton body, through the tensor decoder and on to the engine's requests: it is read or refused
// by name. The first byte picks the model and the route. JSON follows, and after a NUL, binary
// data.

#include <cstdint>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "server/triton/compression.h"
#include "server/triton/http_reply.h"
#include "server/triton/text_models.h"
#include "server/triton/translate.h"
#include "support/piece_tokenizer.h"
#include "tokendraw/error.h"

namespace tokendraw::server::triton {
namespace {

void require_json(const std::string& text) {
  if (!Json::accept(text)) std::abort();
}

void serve(std::size_t choice, std::string_view body) {
  static const test::PieceTokenizer kTokenizer(test::byte_pieces({"</s>"}), {.eos_ids = {256}});
  const std::size_t vocab_size = kTokenizer.info().size;
  const ModelSpec& model = models()[choice % models().size()];
  const std::size_t route = choice / models().size() % 3;
  if (route == 2) {
    const std::string packed = pack({std::string(body)}, "gzip").body;
    if (unpack(packed, "gzip", body.size()) != body) std::abort();
    unpack(body, "deflate", 1 << 16);
    return;
  }
  const std::size_t head = std::min(body.find('\0'), body.size());
  const std::string joined = std::string(body).erase(head, 1);
  const std::size_t length = json_length(joined, std::to_string(head));
  const InferRequest request =
      route == 0
          ? read_infer(model, parse_json(joined.substr(0, length)), joined.substr(length)).request
          : read_generate(model, parse_json(body));
  FieldAliases aliases;
  std::vector<Fields> rows = read_rows(request, aliases);
  for (const Fields& row : rows) require_inputs(model, row);
  if (model.kind == ModelKind::preprocessing) {
    require_json(generate_text(request, preprocess(request, rows, kTokenizer, vocab_size)));
  } else if (model.kind == ModelKind::postprocessing) {
    require_json(generate_text(request, postprocess(request, rows, kTokenizer)));
  } else {
    for (Fields& row : rows) {
      row_request(row, row_params(row, kTokenizer), rows.size() > 1, vocab_size)
          .params.validate(vocab_size);
    }
  }
}

}  // namespace
}  // namespace tokendraw::server::triton

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace tokendraw::server;
  if (size == 0) return 0;
  try {
    triton::serve(static_cast<std::uint8_t>(data[0] - 'a'),
                  {reinterpret_cast<const char*>(data) + 1, size - 1});
  } catch (const std::exception&) {
    const ApiError error = ApiError::from_current_exception();
    if (error.status() >= 500) std::abort();
    triton::require_json(triton::error_text(error));
  }
  return 0;
}
