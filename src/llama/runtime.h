#pragma once

#include <stdexcept>
#include <string>

namespace tokendraw::llama {

// Starts libllama, once, with its log kept off stderr. Says so in one line if this libllama leaves
// the processor's vector units idle.
void start_runtime();

// Make one before calling libllama. While it lives, it collects the errors that libllama logs on
// this thread, and a failed assertion in libllama throws std::runtime_error instead of aborting.
class Guard {
 public:
  Guard();
  ~Guard();
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;

  // "WHAT: the first error that libllama logged".
  std::runtime_error error(const std::string& what) const;

  void note(const char* error);

 private:
  Guard* outer_;
  std::string first_error_;
};

}  // namespace tokendraw::llama
