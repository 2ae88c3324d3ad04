// The Model interface over libllama: it checks each call, and keeps account of what each sequence
// has in the KV cache. load.cpp shows the steps from a name to one.
#pragma once

#include <filesystem>
#include <memory>

#include "llama/context_plan.h"
#include "llama/weights.h"

namespace tokendraw::llama {

// `file` is where the weights came from, and `encoder` may be null.
std::shared_ptr<Model> make_model(Weights weights, const std::filesystem::path& file,
                                  const ContextPlan& plan, std::unique_ptr<ImageEncoder> encoder);

}  // namespace tokendraw::llama
