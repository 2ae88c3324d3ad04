#include "guide/compiler.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <future>
#include <thread>

#include "guide/cpu_time.h"
#include "guide/guides.h"
#include "tokendraw/error.h"

namespace tokendraw {
namespace {

using namespace std::chrono_literals;
using Kind = GuidedDecoding::Kind;

using test::allows;
using test::small_tokenizer;

// Each pair of patterns excludes itself, which takes a long search to find out.
GuidedDecoding hard_guide() {
  std::string schema = R"({"type": "string", "anyOf": [false)";
  for (int i = 0; i < 200; ++i) {
    schema += R"(, {"allOf": [{"pattern": "^(a|b)*a(a|b){12}x{)" + std::to_string(i) +
              R"(}$"}, {"pattern": "^(a|b)*b(a|b){12}x*$"}]})";
  }
  return {Kind::json, schema + "]}"};
}

std::string error_of(GuideCompiler& compiler, const GuidedDecoding& guide) {
  try {
    compiler.compile(guide);
  } catch (const InvalidRequest& error) {
    return error.what();
  }
  return "accepted";
}

// A guide in the cache is answered on the caller's thread.
bool is_cached(GuideCompiler& compiler, const GuidedDecoding& guide) {
  const auto here = std::make_shared<std::atomic<bool>>(false);
  const auto ticket = compiler.compile(guide, [here, caller = std::this_thread::get_id()](auto) {
    *here = std::this_thread::get_id() == caller;
  });
  return *here;
}

// A guide on its way.
struct Pending {
  Pending(GuideCompiler& compiler, const GuidedDecoding& guide) {
    const auto promise = std::make_shared<std::promise<CompileResult>>();
    result = promise->get_future();
    ticket = compiler.compile(guide, [promise](auto done) { promise->set_value(std::move(done)); });
  }

  bool is_done() const { return result.wait_for(1ms) == std::future_status::ready; }

  std::future<CompileResult> result;
  GuideCompiler::Ticket ticket;
};

// The children of this process.
std::vector<pid_t> workers() {
  std::vector<pid_t> pids;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    pid_t pid = 0, parent = 0;
    std::string name, state;
    std::ifstream(entry.path() / "stat") >> pid >> name >> state >> parent;
    if (parent == getpid()) pids.push_back(pid);
  }
  return pids;
}

// The compiler's one worker, once it is ready.
pid_t ready_worker(GuideCompiler& compiler) {
  compiler.compile({Kind::json_object});
  return workers().at(0);
}

#define EXPECT_SAYS(message, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, message)

TEST(GuideCompiler, KeepsRecentGuidesWithinItsBudget) {
  GuideCompiler compiler(small_tokenizer(), {.cache_bytes = 40'000});
  const GuidedDecoding kept{Kind::regex, "kept"};
  const GuidedDecoding dropped{Kind::regex, "dropped"};
  compiler.compile(kept);
  compiler.compile(dropped);
  for (int i = 0; i < 80; ++i) {
    compiler.compile({Kind::regex, std::to_string(i)});
    ASSERT_TRUE(is_cached(compiler, kept));
  }
  EXPECT_FALSE(is_cached(compiler, dropped));
}

TEST(GuideCompiler, AChoiceGoesAheadOfSixHardGuides) {
  GuideCompiler compiler(small_tokenizer(), {.compile_time = 1h, .workers = 2});
  std::vector<Pending> hard;
  for (GuidedDecoding guide = hard_guide(); hard.size() < 6; guide.guide += ' ') {
    hard.emplace_back(compiler, guide);
  }
  EXPECT_TRUE(allows(*compiler.compile({Kind::choice, "", {"yes", "no"}}), 'y'));
  EXPECT_TRUE(std::ranges::none_of(hard, &Pending::is_done));
  EXPECT_LE(workers().size(), 3U);
}

TEST(GuideCompiler, AGuideThatGaveWayGetsItsTurn) {
  GuideCompiler compiler(small_tokenizer(), {.compile_time = 200ms, .workers = 1});
  GuidedDecoding other = hard_guide();
  other.guide += ' ';
  Pending first(compiler, hard_guide());
  EXPECT_SAYS(error_of(compiler, other), "did not compile within 200 ms");
  EXPECT_SAYS(first.result.get().error, "did not compile within 200 ms");
}

TEST(GuideCompiler, EqualGuidesShareAWorkerUntilAllAreCancelled) {
  GuideCompiler compiler(small_tokenizer(), {.compile_time = 1h});
  const pid_t worker = ready_worker(compiler);
  Pending first(compiler, hard_guide());
  Pending second(compiler, hard_guide());
  clockid_t clock{};
  ASSERT_EQ(clock_getcpuclockid(worker, &clock), 0);
  const auto used = [clock] { return guide::cpu_time(clock); };
  first.ticket.reset();
  for (const auto end = used() + 50ms; used() < end;) ASSERT_FALSE(second.is_done());
  EXPECT_EQ(workers(), std::vector{worker});
  second.ticket.reset();
  while (std::ranges::count(workers(), worker) > 0) std::this_thread::sleep_for(1ms);
  EXPECT_TRUE(allows(*compiler.compile({Kind::regex, "x"}), 'x'));
}

TEST(GuideCompiler, PreparesTheWorkerThatTheFirstGuideUses) {
  GuideCompiler compiler(small_tokenizer());
  EXPECT_TRUE(workers().empty());
  compiler.prepare();
  while (workers().empty()) std::this_thread::sleep_for(1ms);
  const std::vector<pid_t> prepared = workers();
  compiler.compile({Kind::regex, "x"});
  EXPECT_EQ(workers(), prepared);
}

TEST(GuideCompiler, TriesAgainIfItsWorkerIsKilled) {
  GuideCompiler compiler(small_tokenizer());
  const pid_t worker = ready_worker(compiler);
  kill(worker, SIGSTOP);
  Pending pending(compiler, {Kind::regex, "x"});
  EXPECT_FALSE(pending.is_done());
  kill(worker, SIGKILL);
  EXPECT_EQ(pending.result.get().error, "");
}

TEST(GuideCompiler, DoesNotBlameAGuideWhoseWorkersAreAllKilled) {
  GuideCompiler compiler(small_tokenizer(), {.compile_time = 1h});
  Pending pending(compiler, hard_guide());
  while (!pending.is_done()) {
    for (const pid_t worker : workers()) kill(worker, SIGKILL);
  }
  EXPECT_FALSE(pending.result.get().blames_guide);
  EXPECT_FALSE(is_cached(compiler, hard_guide()));
  EXPECT_EQ(error_of(compiler, {Kind::json_object}), "accepted");
}

TEST(GuideCompiler, TheDeadlineCountsOnlyCpuTime) {
  GuideCompiler compiler(small_tokenizer(), {.compile_time = 200ms});
  const pid_t worker = ready_worker(compiler);
  kill(worker, SIGSTOP);
  Pending pending(compiler, {Kind::regex, "x"});
  std::this_thread::sleep_for(400ms);
  kill(worker, SIGCONT);
  EXPECT_EQ(pending.result.get().error, "");
}

TEST(GuideCompiler, RefusesAtTheDeadline) {
  GuideCompiler compiler(small_tokenizer(), {.compile_time = 300ms});
  EXPECT_SAYS(error_of(compiler, hard_guide()), "did not compile within 300 ms");
  EXPECT_FALSE(is_cached(compiler, hard_guide()));
}

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
TEST(GuideCompiler, OutlivesAWorkerThatRunsOutOfMemory) {
  GuideCompiler compiler(small_tokenizer(), {.compile_bytes = 64 << 20, .workers = 1});
  const GuidedDecoding guide{Kind::regex, "(?=[ab]*a[ab]{30}$)[ab]*b[ab]{30}"};
  EXPECT_SAYS(error_of(compiler, guide), "ran out of memory or stack");
  EXPECT_EQ(error_of(compiler, {Kind::json_object}), "accepted");
}
#endif

TEST(GuideCompiler, RefusesBadGuidesByName) {
  GuideCompiler compiler(small_tokenizer());
  const std::vector<std::pair<GuidedDecoding, const char*>> cases{
      {{Kind::regex, std::string(300'000, 'a')}, "the limit is 262144"},
      {{Kind::json, std::string(100'000, '[')}, "nested more than 128 deep"},
      {{Kind::regex, std::string(100'000, '(')}, "nested more than 64 deep"},
      {{Kind::regex, "a{99999999999999999999}"}, "count above 1000000"},
      {{Kind::regex, "\xFF"}, "not valid UTF-8"},
      {{Kind::choice, "", {"\xC3"}}, "not valid UTF-8"},
      {{Kind::json, "{"}, "not JSON"},
      {{Kind::grammar, "root ::= missing"}, "guided_decoding: EBNF parser error at line 1"},
      {{Kind::grammar, "root ::= root"}, "no text matches"},
      {{Kind::grammar, "root ::= \"a\" root"}, "no text matches"},
      {{Kind::grammar, "root ::= r\nr[max_tokens=3] ::= [a-z]*"}, "`max_tokens`"},
      {{Kind::structural_tag, "[]"}, "needs either `format`"},
  };
  for (const auto& [guide, reason] : cases) EXPECT_SAYS(error_of(compiler, guide), reason);
}

TEST(GuideCompiler, ServesManyThreads) {
  GuideCompiler compiler(small_tokenizer());
  std::vector<std::future<void>> callers;
  callers.reserve(6);
  for (int caller = 0; caller < 6; ++caller) {
    callers.push_back(std::async(std::launch::async, [&compiler, caller] {
      for (int i = 0; i < 20; ++i) {
        const char letter = static_cast<char>('a' + (i + caller) % 20);
        const GuidedDecoding guide{Kind::choice, "", {{letter}}};
        std::ignore = compiler.compile(guide, [](const CompileResult&) {});
        EXPECT_TRUE(allows(*compiler.compile(guide), letter));
      }
    }));
  }
}

}  // namespace
}  // namespace tokendraw
