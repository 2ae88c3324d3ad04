#include "llama/projector.h"

#include <mtmd.h>

#include "llama/runtime.h"
#include "tokendraw/error.h"

namespace tokendraw::llama {
namespace {

class Projector final : public ImageEncoder {
 public:
  Projector(Weights weights, mtmd::context_ptr context)
      : weights_(std::move(weights)), context_(std::move(context)) {}

  std::vector<TokenId> layout(std::size_t width, std::size_t height) const override {
    std::vector<TokenId> ids;
    const mtmd::input_chunks_ptr chunks = split(width, height, nullptr);
    for (std::size_t i = 0; i < mtmd_input_chunks_size(chunks.get()); ++i) {
      const mtmd_input_chunk* chunk = mtmd_input_chunks_get(chunks.get(), i);
      std::size_t count = mtmd_input_chunk_get_n_tokens(chunk);
      if (is_tile(chunk)) {
        ids.insert(ids.end(), count, -1);
      } else {
        const llama_token* text = mtmd_input_chunk_get_tokens_text(chunk, &count);
        ids.insert(ids.end(), text, text + count);
      }
    }
    return ids;
  }

  bool needs_whole_tiles() const override {
    return mtmd_decode_use_non_causal(context_.get(), nullptr);
  }

  EncodedImage encode(const Pixels& pixels, const std::function<bool()>& is_wanted) override {
    return on_temporary_thread([&] { return encode_tiles(pixels, is_wanted); });
  }

 private:
  EncodedImage encode_tiles(const Pixels& pixels, const std::function<bool()>& is_wanted) {
    const std::size_t width = llama_model_n_embd_inp(weights_.get());
    const mtmd::input_chunks_ptr chunks = split(pixels.width, pixels.height, pixels.rgb.data());
    EncodedImage image;
    for (std::size_t i = 0; i < mtmd_input_chunks_size(chunks.get()) && is_wanted(); ++i) {
      const mtmd_input_chunk* chunk = mtmd_input_chunks_get(chunks.get(), i);
      if (!is_tile(chunk)) continue;
      Guard guard;
      if (mtmd_encode_chunk(context_.get(), chunk) != 0)
        throw guard.error("cannot encode an image");
      const auto count = static_cast<std::uint32_t>(mtmd_input_chunk_get_n_tokens(chunk));
      const bool is_grid = mtmd_decode_use_mrope(context_.get());
      const std::uint32_t positions = is_grid ? mtmd_input_chunk_get_n_pos(chunk) : 0;
      const float* values = mtmd_get_output_embd(context_.get());
      image.embeddings.insert(image.embeddings.end(), values, values + count * width);
      for (std::uint32_t index = 0; index < count; ++index) {
        image.tokens.push_back({{}, index, count, positions});
        if (is_grid) image.tokens.back().offset = offset_of(chunk, index);
      }
    }
    image.embeddings.shrink_to_fit();
    for (std::size_t i = 0; i < image.tokens.size(); ++i) {
      image.tokens[i].embedding = std::span(image.embeddings).subspan(i * width, width);
    }
    return image;
  }

  static bool is_tile(const mtmd_input_chunk* chunk) {
    return mtmd_input_chunk_get_type(chunk) == MTMD_INPUT_CHUNK_TYPE_IMAGE;
  }

  static std::array<std::int32_t, 2> offset_of(const mtmd_input_chunk* tile, std::uint32_t index) {
    const mtmd_decoder_pos place =
        mtmd_image_tokens_get_decoder_pos(mtmd_input_chunk_get_tokens_image(tile), 0, index);
    if (place.t != 0 || place.z != 0) {
      throw InvalidRequest("image", "this model's layout of positions is not supported");
    }
    return {static_cast<std::int32_t>(place.y), static_cast<std::int32_t>(place.x)};
  }

  // Into tiles and the text around them. Without pixels, libmtmd only counts the tiles' tokens.
  mtmd::input_chunks_ptr split(std::size_t width, std::size_t height, const char* rgb) const {
    Guard guard;
    const mtmd::bitmap_ptr bitmap(
        mtmd_bitmap_init(width, height, reinterpret_cast<const unsigned char*>(rgb)));
    const mtmd_input_part part{.bitmap = bitmap.get()};
    const mtmd_input_part* parts = &part;
    mtmd::input_chunks_ptr chunks(mtmd_input_chunks_init());
    if (mtmd_tokenize_from_parts(context_.get(), chunks.get(), &parts, 1, false) != 0) {
      throw InvalidRequest("image", guard.error("this model cannot take its size").what());
    }
    return chunks;
  }

  Weights weights_;
  mtmd::context_ptr context_;
};

}  // namespace

std::unique_ptr<ImageEncoder> load_projector(const std::filesystem::path& file, Weights weights,
                                             int threads, bool uses_gpu) {
  Guard guard;
  mtmd_context_params params = mtmd_context_params_default();
  params.use_gpu = uses_gpu;
  params.n_threads = threads;
  params.print_timings = false;
  mtmd::context_ptr context(mtmd_init_from_file(file.c_str(), weights.get(), params));
  if (!context) throw guard.error("cannot load the projector " + file.string());
  if (!mtmd_support_vision(context.get())) {
    throw std::runtime_error("the projector " + file.string() + " has no vision encoder");
  }
  return std::make_unique<Projector>(std::move(weights), std::move(context));
}

}  // namespace tokendraw::llama
