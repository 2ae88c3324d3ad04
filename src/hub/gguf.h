// Which of a repository's GGUF files a name stands for.
#pragma once

#include <string>
#include <vector>

#include "hub/hub.h"

namespace tokendraw::hub {

// Whether any of its files is a model, and not just a projector or the like.
bool has_gguf_model(const Repository& repository);

// Fetches every part of a model, and gives the first one's name. `selector` is a file's path or,
// in any case, a type such as Q4_K_M or other words of the path. Where it leaves a choice, as an
// empty one does, the notice says what was taken. Throws std::runtime_error, which lists the
// selectors that there are.
std::string fetch_gguf(Repository& repository, const std::string& selector);

// Which of the files is the projector of this model, if any: one that bears the model's name, or
// one with no name where all the other files are types of this one model.
std::string projector_for(const std::string& model, const std::vector<std::string>& files);

}  // namespace tokendraw::hub
