#include "json/request_json.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "json/refusal.h"

namespace tokendraw {
namespace {

using test::refusal;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::StartsWith;

TEST(RequestJson, ReadsDrafts) {
  EXPECT_THAT(draft_from_json(parse_json("[4,5]")), FieldsAre(ElementsAre(4, 5), ElementsAre()));
  EXPECT_THAT(draft_from_json(parse_json(R"({"tokens":[0,1],"probs":[[1,0],[0.5,0.5]]})")),
              FieldsAre(ElementsAre(0, 1), ElementsAre(1, 0, 0.5, 0.5)));
  for (const char* text : {R"({"tokens":[0,1],"probs":[[1],[0,0.5,0.5]]})",
                           R"({"tokens":[0,1],"probs":[[1,0,0.5,0.5]]})"}) {
    EXPECT_THAT(refusal([&] { draft_from_json(parse_json(text)); }), StartsWith("draft.probs: "));
  }
}

}  // namespace
}  // namespace tokendraw
