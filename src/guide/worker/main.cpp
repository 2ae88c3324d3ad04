// tokendraw-guide-worker ADDRESS_SPACE_BYTES TOKEN_MICROSECONDS: compiles the guides that arrive on
// standard input, which is a socket. See messages.h.
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <filesystem>
#include <random>

#include "guide/grammar/guide_error.h"
#include "guide/matcher.h"
#include "guide/messages.h"
#include "guide/packing.h"
#include "guide/worker/to_grammar.h"
#include "tokendraw/error.h"

namespace tokendraw::guide {
namespace {

constexpr std::size_t kMaxCompiledBytes = 64 << 20;
// xgrammar keeps masks of single rules in a third of this, and reuses them in later grammars.
constexpr std::int64_t kWorkerCacheBytes = 96 << 20;

void limit_process([[maybe_unused]] rlim_t address_space) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)  // They map terabytes.
  const rlimit memory{address_space, address_space};
  setrlimit(RLIMIT_AS, &memory);
#endif
  // An inherited connection would stay open after the server had closed it.
  std::vector<int> inherited;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    inherited.push_back(std::stoi(entry.path().filename()));
  }
  for (const int file : inherited) {
    if (file != STDIN_FILENO && file != STDERR_FILENO) close(file);
  }
}

// Takes some random tokens. A grammar whose masks are slow then fails here, not on the decode
// thread.
void trial_run(Matcher& matcher, const GrammarVocabulary& vocabulary) {
  constexpr int kSteps = 48;
  const std::size_t size = vocabulary.pieces().size();
  std::vector<std::uint32_t> mask(mask_words(size));
  std::minstd_rand random;
  for (int step = 0; step < kSteps; ++step) {
    if (!matcher.fill_mask(mask)) {
      if (step > 0 || matcher.is_complete()) return;
      throw GuideError("no token of this model can begin a text that the guide allows");
    }
    std::size_t id = random() % size;
    while ((mask[id / 32] >> id % 32 & 1) == 0) id = (id + 1) % size;
    matcher.accept(static_cast<TokenId>(id));
  }
}

// xgrammar's messages begin "[time] file:line: ", and some go on "Check failed: (test) is false: ".
std::string plain_message(std::string_view message) {
  for (const std::string_view marker : {".cc:", ".h:", ") is false:"}) {
    const std::size_t place = message.find(marker);
    if (message.starts_with('[') || message.starts_with("Check failed")) {
      if (place != message.npos)
        message.remove_prefix(message.find(' ', place + marker.size()) + 1);
    }
  }
  return std::string(message.substr(0, message.find_last_not_of(" \n") + 1));
}

void serve(std::chrono::microseconds token_time) {
  const std::optional<Message> pieces = receive_message(STDIN_FILENO);
  if (!pieces) return;
  const auto vocabulary = std::make_shared<const GrammarVocabulary>(*pieces);
  xgrammar::GrammarCompiler compiler(vocabulary->info(), 1, true, kWorkerCacheBytes);

  while (const std::optional<Message> request = receive_message(STDIN_FILENO)) {
    const GuidedDecoding guide{static_cast<GuidedDecoding::Kind>(request->at(0).at(0)),
                               request->at(1),
                               {request->begin() + 2, request->end()}};
    Message reply;
    try {
      const auto grammar = to_grammar(guide, compiler);
      if (grammar.MemorySizeBytes() > kMaxCompiledBytes) {
        throw GuideError("the guide is too complex: its compiled form is over 64 MiB");
      }
      Matcher matcher(grammar, vocabulary, token_time);
      trial_run(matcher, *vocabulary);
      reply = pack(grammar);
    } catch (const std::bad_alloc&) {
      return;
    } catch (const InvalidRequest& error) {
      reply = {kRejected, error.problem()};
    } catch (const std::exception& error) {
      reply = {kRejected, one_line(plain_message(error.what()), 600)};
    }
    send_message(STDIN_FILENO, reply);
  }
}

}  // namespace
}  // namespace tokendraw::guide

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("tokendraw starts this program itself, to compile grammars.\n", stderr);
    return 2;
  }
  tokendraw::guide::limit_process(std::stoull(argv[1]));
  tokendraw::guide::serve(std::chrono::microseconds(std::stoll(argv[2])));
}
