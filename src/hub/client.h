// The hub requests for one model, with what they share: the settings, the token and the retries.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <thread>

#include "hub/http.h"
#include "tokendraw/load.h"

namespace tokendraw::hub {

// How the hub's work shows. `progress` and `notice` may be empty.
struct Hooks {
  Progress progress;
  Notice notice;
  std::function<void(std::chrono::seconds)> sleep = [](std::chrono::seconds time) {
    std::this_thread::sleep_for(time);
  };
};

class Client {
 public:
  explicit Client(Hooks hooks);

  const Settings& settings() const { return settings_; }
  const Hooks& hooks() const { return hooks_; }

  // As http_get(). A stale token gets 401 even for a public model, so that is asked for again
  // without it.
  std::string get(const std::string& subject, const std::string& path, std::uint64_t offset,
                  const BodySink& sink);

  // Repeats `attempt` while it throws Unreachable, as huggingface_hub does: five more times, after
  // 1, 2, 4, 8 and 8 s, or a second longer than the hub asks. The count starts again whenever
  // `bytes_done` reaches a new height.
  void with_retries(
      const std::function<void()>& attempt,
      const std::function<std::uint64_t()>& bytes_done = [] { return 0; }) const;

 private:
  Settings settings_ = Settings::from_environment();
  Hooks hooks_;
  bool sends_token_ = !settings_.token.empty();
};

}  // namespace tokendraw::hub
