// tokendraw-guide-worker ADDRESS_SPACE_BYTES: compiles the guides that arrive on
// standard input, which is a socket. See messages.h.
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <filesystem>

#include "guide/grammar/guide_error.h"
#include "guide/messages.h"
#include "guide/packing.h"
#include "guide/worker/to_grammar.h"

namespace tokendraw::guide {
namespace {

constexpr std::size_t kMaxCompiledBytes = 64 << 20;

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

void serve() {
  std::optional<Message> vocabulary = receive_message(STDIN_FILENO);
  if (!vocabulary) return;
  const TokenTexts tokens = unpack_tokens(std::move(*vocabulary));
  send_message(STDIN_FILENO, {});

  while (const std::optional<Message> request = receive_message(STDIN_FILENO)) {
    const GuidedDecoding guide{static_cast<GuidedDecoding::Kind>(request->at(0).at(0)),
                               request->at(1),
                               {request->begin() + 2, request->end()}};
    Message reply;
    try {
      std::vector<std::string> warnings;
      reply = {kCompiled, pack(to_grammar(guide, tokens, &warnings))};
      for (const std::string& warning : warnings) reply.push_back(one_line(warning, 600));
      if (reply[1].size() > kMaxCompiledBytes) {
        throw GuideError("the guide is too complex: its compiled form is over 64 MiB");
      }
    } catch (const std::bad_alloc&) {
      return;
    } catch (const std::exception& error) {
      reply = {kRejected, one_line(plain_message(error.what()), 600)};
    }
    send_message(STDIN_FILENO, reply);
  }
}

}  // namespace
}  // namespace tokendraw::guide

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("tokendraw starts this program itself, to compile grammars.\n", stderr);
    return 2;
  }
  tokendraw::guide::limit_process(std::stoull(argv[1]));
  tokendraw::guide::serve();
}
