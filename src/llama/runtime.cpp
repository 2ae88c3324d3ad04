#include "llama/runtime.h"

#include <dlfcn.h>
#include <llama.h>
#include <mtmd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <mutex>
#include <string_view>

namespace tokendraw::llama {
namespace {

thread_local Guard* current_guard = nullptr;

void on_log(ggml_log_level level, const char* text, void* /*unused*/) {
  if (level == GGML_LOG_LEVEL_ERROR && current_guard != nullptr) current_guard->note(text);
}

// libllama checks much of a file's metadata by assertion. ggml aborts if this returns.
void on_failed_assertion(const char* message) {
  if (current_guard == nullptr) {
    std::fprintf(stderr, "libllama: %s\n", message);
    return;
  }
  const std::string_view text = message;
  const std::size_t slash = text.substr(0, text.find(':')).rfind('/');
  throw std::runtime_error("libllama: " + std::string(text.substr(slash + 1)));
}

std::filesystem::path folder_of_ggml() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&ggml_backend_load_all_from_path), &library);
  return std::filesystem::absolute(library.dli_fname).parent_path();
}

// The processor's vector extension that libllama was built without, if any.
const char* idle_extension() {
#ifdef __x86_64__
  const std::string_view features = llama_print_system_info();
  const auto lacks = [&](const char* name) { return features.find(name) == features.npos; };
  if (__builtin_cpu_supports("avx2") && lacks("AVX2 = 1")) return "AVX2";
  if (__builtin_cpu_supports("avx") && lacks("AVX = 1")) return "AVX";
#endif
  return nullptr;
}

}  // namespace

void start_runtime(const std::function<void(std::string_view)>& notice) {
  static std::once_flag once;
  std::call_once(once, [&] {
    llama_log_set(on_log, nullptr);
    mtmd_log_set(on_log, nullptr);
    ggml_set_abort_callback(on_failed_assertion);
    // A libllama whose back ends are plug-ins. ggml's own search would try the current folder.
    const std::filesystem::path libraries = folder_of_ggml();
    for (const auto& folder : {libraries, libraries / "../bin"}) {
      if (ggml_backend_reg_count() == 0) ggml_backend_load_all_from_path(folder.c_str());
    }
    llama_backend_init();
    if (const char* extension = idle_extension(); extension != nullptr && notice) {
      notice(std::string("this libllama leaves the processor's ") + extension +
             " units idle; docs/guide/models.md says how to use a faster one");
    }
  });
}

Guard::Guard() : outer_(current_guard) { current_guard = this; }

Guard::~Guard() { current_guard = outer_; }

void Guard::note(const char* error) {
  if (!first_error_.empty()) return;
  std::string_view text = error;
  // Lines start with the name of the function that logs them.
  if (const std::size_t colon = text.find(": "); colon < text.find(' ')) {
    text.remove_prefix(colon + 2);
  }
  first_error_ = text.substr(0, std::min<std::size_t>(text.find('\n'), 400));
}

std::runtime_error Guard::error(const std::string& what) const {
  return std::runtime_error(first_error_.empty() ? what : what + ": " + first_error_);
}

}  // namespace tokendraw::llama
