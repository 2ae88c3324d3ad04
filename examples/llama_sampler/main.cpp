// A plain llama.cpp loop that draws its tokens with tokendraw: llama_sampler MODEL.gguf PROMPT
#include <iostream>
#include <string>

#include "tokendraw_sampler.h"

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: llama_sampler MODEL.gguf PROMPT\n";
    return 2;
  }
  llama_backend_init();
  const llama_model_ptr model(llama_model_load_from_file(argv[1], llama_model_default_params()));
  if (!model) return 1;
  llama_context_params options = llama_context_default_params();
  options.n_threads = options.n_threads_batch = 1;
  const llama_context_ptr context(llama_init_from_model(model.get(), options));
  if (!context) return 1;
  const llama_vocab* vocab = llama_model_get_vocab(model.get());

  const std::string_view prompt = argv[2];
  std::vector<llama_token> tokens(prompt.size() + 2);
  tokens.resize(llama_tokenize(vocab, prompt.data(), prompt.size(), tokens.data(), tokens.size(),
                               true, true));

  constexpr int kTokens = 24;
  const llama_sampler_ptr sampler = TokendrawSampler::make(
      {.temperature = 0.8, .top_p = 0.9, .seed = 7, .repetition_penalty = 1.1}, tokens,
      {.size = static_cast<std::size_t>(llama_vocab_n_tokens(vocab))});

  const std::unique_ptr<llama_batch_ext, void (*)(llama_batch_ext*)> batch(
      llama_batch_ext_init(context.get()), llama_batch_ext_free);
  llama_pos position = 0;
  for (int count = 0; count < kTokens; ++count) {
    llama_batch_ext_clear(batch.get());
    for (const llama_token& token : tokens) {
      const std::int32_t index = llama_batch_ext_add_token(batch.get(), 0, token);
      llama_batch_ext_set_pos(batch.get(), index, &position);
      llama_batch_ext_set_output_logits(batch.get(), index, &token == &tokens.back());
      ++position;
    }
    if (llama_process(context.get(), LLAMA_PROCESS_TYPE_DECODE, batch.get()) != 0) return 1;
    tokens = {llama_sampler_sample(sampler.get(), context.get(), -1)};
    if (llama_vocab_is_eog(vocab, tokens[0])) break;
    char piece[256];
    const int length = llama_token_to_piece(vocab, tokens[0], piece, sizeof piece, 0, false);
    std::cout.write(piece, std::max(length, 0)).flush();
  }
  std::cout << '\n';
}
