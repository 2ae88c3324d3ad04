// The program's commands over a scripted model. MODEL is a JSON object:
//
//   pieces             the vocabulary; a number below 256 is that byte
//   eos, bos, special, space_prefix, chat_template, generation_config
//   rows               the length of a row of logits, if longer than the vocabulary
//   logits             one row for every position; null is -inf and "nan" is NaN
//   after              or a row for each last token
//   script             or the ids to say after a prompt of one token
//   script_after       with it, the script starts after the last token of this id instead
//
// Without logits, after or script, the logits are a hash of the context.

#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "json/params_json.h"
#include "support/piece_tokenizer.h"
#include "support/scripted_model.h"
#include "tokendraw/load.h"

namespace tokendraw {
namespace {

std::vector<float> row_from(const Json& values) {
  std::vector<float> row;
  for (const Json& value : values) {
    row.push_back(value.is_null() ? -INFINITY : value.is_string() ? NAN : value.get<float>());
  }
  return row;
}

test::NextLogits logits_from(const Json& model) {
  if (model.contains("logits")) return test::constant_logits(row_from(model["logits"]));
  if (model.contains("script_after")) {
    return test::script_after(model["script_after"], model["script"]);
  }
  if (model.contains("script")) return test::script(model["script"]);
  if (!model.contains("after")) return test::hashed_logits();
  return [rows = model["after"]](const test::Context& context, std::span<float> row) {
    std::ranges::copy(row_from(rows.at(context.tokens.back())), row.begin());
  };
}

}  // namespace

LoadedModel load_model(const std::string& name, const LoadOptions& options) {
  const Json model = parse_json(name, "MODEL");
  std::vector<std::string> pieces;
  for (const Json& piece : model.at("pieces")) {
    pieces.push_back(piece.is_string() ? piece.get<std::string>()
                                       : std::string(1, piece.get<char>()));
  }
  test::PieceOptions tokens{
      .eos_ids = model.value("eos", std::vector<TokenId>()),
      .special_ids = model.value("special", std::vector<TokenId>()),
      .adds_space_prefix = model.value("space_prefix", false),
      .chat_template = model.value("chat_template", ""),
  };
  if (model.contains("bos")) tokens.bos_id = model["bos"].get<TokenId>();
  ModelLimits limits = test::roomy_limits(model.value("rows", pieces.size()));
  if (options.max_seq_len > 0) limits.max_seq_len = limits.cache_tokens = options.max_seq_len;
  return {std::make_shared<test::ScriptedModel>(limits, logits_from(model)),
          std::make_shared<test::PieceTokenizer>(pieces, tokens),
          params_from_json(model.value("generation_config", Json::object()))};
}

}  // namespace tokendraw

int main(int argc, char** argv) {
  using namespace tokendraw::cli;
  return run_program({chat_command(), generate_command(), explain_command()}, argc, argv);
}
