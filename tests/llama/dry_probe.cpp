// libllama's DRY, for the Python tests: dry_probe GGUF. It reads {"breakers", "texts"} as JSON, and
// prints for each text of token ids what a multiplier of 1 and a base of 1.1 add to every logit.
#include <llama-cpp.h>

#include <iostream>
#include <nlohmann/json.hpp>

int main(int count, char** arguments) try {
  if (count != 2) throw std::invalid_argument("usage: dry_probe GGUF");
  llama_model_params options = llama_model_default_params();
  options.vocab_only = true;
  const llama_model_ptr model(llama_model_load_from_file(arguments[1], options));
  if (!model) throw std::runtime_error("the file did not load");
  const llama_vocab* vocab = llama_model_get_vocab(model.get());

  const nlohmann::json request = nlohmann::json::parse(std::cin);
  std::vector<const char*> breakers;
  for (const auto& text : request.at("breakers")) {
    breakers.push_back(text.get_ref<const std::string&>().c_str());
  }
  const llama_sampler_ptr dry(
      llama_sampler_init_dry(vocab, 1, 1.1F, 2, 4096, breakers.data(), breakers.size()));

  nlohmann::json rows = nlohmann::json::array();
  for (const auto& text : request.at("texts")) {
    llama_sampler_reset(dry.get());
    for (const llama_token token : text) llama_sampler_accept(dry.get(), token);
    std::vector<llama_token_data> tokens(llama_vocab_n_tokens(vocab));
    for (llama_token id = 0; llama_token_data& token : tokens) token.id = id++;
    llama_token_data_array array{tokens.data(), tokens.size(), -1, false};
    llama_sampler_apply(dry.get(), &array);
    nlohmann::json& row = rows.emplace_back();
    for (const llama_token_data& token : tokens) row.push_back(token.logit);
  }
  std::cout << rows << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
