#include <hwy/targets.h>

#include <cstdlib>
#include <memory>

#include "kernels/backend.h"
#include "kernels/reference/reference.h"

namespace tokendraw::testing {

// The reference, and the fast kernel on each vector target that this machine runs.
std::vector<Backend> backends() {
  std::vector<Backend> all{{"reference", reference::sample, reference::candidates, 40}};
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    const bool is_built = Sampler::target() == hwy::TargetName(target);
    hwy::SetSupportedTargetsForTest(0);
    if (!is_built) continue;

    const auto on_target = [target, sampler = std::make_shared<Sampler>(2)](auto method) {
      return [=](const LogitsView& logits, auto rows, auto results) {
        hwy::SetSupportedTargetsForTest(target);
        Sampler::target();  // Dispatch settles on its first call, which two threads must not share.
        std::invoke(method, *sampler, logits, rows, results);
        hwy::SetSupportedTargetsForTest(0);
      };
    };
    all.push_back(
        {hwy::TargetName(target), on_target(&Sampler::sample), on_target(&Sampler::candidates)});
  }
  for (Backend& backend : all) backend.named_logprobs = 8;
  // An emulated processor is there for one target. A test fails unless dispatch chooses that one.
  if (const char* only = std::getenv("TOKENDRAW_TEST_TARGET")) {
    std::erase_if(all, [&](const Backend& backend) { return backend.name != only; });
  }
  return all;
}

}  // namespace tokendraw::testing
