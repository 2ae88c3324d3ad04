// src/guide is guided decoding. It turns a guide (a JSON Schema, a regex, choices or a grammar)
// into a Constraint, which masks the tokens that cannot come next. xgrammar makes the masks.
//
//   The caller's process         socket        tokendraw-guide-worker
//                             (messages.h)
//   guide                          :
//     v                            :
//   GuideCompiler: a cache,        :
//   then a queue, and threads -----:---->  JSON Schema         regex, choices         EBNF
//   that each own a worker         :            | schema/           | grammar/          |
//                                  :            +---> GrammarRules <+                   |
//                                  :                       +--> EBNF --> xgrammar <-----+
//                                  :                                        v
//   Matcher, the Constraint <------:-----  packing.h <-- a trial run <-- compiled grammar
//
// A guide comes from a client, and can take any time or memory to compile. So that happens in a
// process that has limits and can be killed.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tokendraw/constraint.h"
#include "tokendraw/guide_limits.h"
#include "tokendraw/params.h"
#include "tokendraw/tokenizer.h"

namespace tokendraw {

struct CompileResult {
  std::unique_ptr<Constraint> constraint;  // At the start of the text; null on an error.
  std::vector<std::string> warnings;       // What the constraint does not enforce.
  std::string error;
  bool blames_guide = true;  // False if the fault is the machine's, and another try may do.
};

// Turns guides into constraints in worker processes, and keeps the recent ones. Every method is
// thread-safe. Until prepare() or the first guide, it starts nothing and reads no vocabulary.
//
// At most GuideLimits::workers slow guides compile at once. One more worker tries the others, the
// shortest first, and sends back to the queue any that takes more than a moment.
//
// Its constraints never allow a special token or an EOS id, take masks of any length, and may
// outlive it. Their fill_mask() and accept() throw InvalidRequest if the grammar proves too
// costly to follow, which should fail that request alone.
class GuideCompiler {
 public:
  using Callback = std::function<void(CompileResult)>;

  // Dropping the last copy cancels the wait, and the work if nobody else waits for it. That never
  // blocks, so a callback that has just begun may still run: it must own what it touches.
  using Ticket = std::shared_ptr<Callback>;

  explicit GuideCompiler(std::shared_ptr<const Tokenizer> tokenizer, GuideLimits limits = {});
  ~GuideCompiler();  // Cancels every wait. No callback runs after it.

  // Starts a worker and reads the vocabulary, in the background.
  void prepare();

  // Calls `done` once: before returning if the answer is at hand, else from another thread. It
  // must not block or throw. Equal guides in flight are compiled once.
  [[nodiscard]] Ticket compile(const GuidedDecoding& guide, Callback done);

  // Waits for the constraint. Throws InvalidRequest, or std::runtime_error for no fault of the
  // guide.
  std::unique_ptr<Constraint> compile(const GuidedDecoding& guide);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tokendraw
