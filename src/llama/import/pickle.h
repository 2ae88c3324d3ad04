// Reads a Python pickle as plain data. Nothing that it names is looked up or called.
#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

namespace tokendraw::llama {

// An object in a pickle.
struct Pickled {
  enum class Kind {
    integer,    // Also a bool or None.
    text,       // `text`
    name,       // A class or function: `text` is "MODULE\nNAME\n".
    tuple,      // `items`
    dict,       // `items` are keys and values in turn.
    call,       // `items` are a name and the tuple of its arguments.
    reference,  // To data outside the pickle, which its one item describes.
  };
  Kind kind = Kind::integer;
  std::int64_t integer = 0;
  std::string_view text;
  std::vector<const Pickled*> items;
};

// Reads the opcodes that torch.save writes for a dictionary of tensors, and throws
// std::runtime_error on any other. `bytes` must outlive it.
class Pickle {
 public:
  explicit Pickle(std::string_view bytes);

  const Pickled& root() const { return *root_; }

 private:
  std::deque<Pickled> objects_;
  const Pickled* root_ = nullptr;
};

}  // namespace tokendraw::llama
