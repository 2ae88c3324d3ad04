// Python's json.loads(), into a template's values: objects keep their order.
#pragma once

#include <string_view>

#include "text/jinja/value.h"

namespace tokendraw::jinja {

Value from_json(std::string_view text);

}  // namespace tokendraw::jinja
