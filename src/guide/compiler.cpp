#include "guide/compiler.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <future>
#include <list>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "guide/match/matcher.h"
#include "guide/messages.h"
#include "guide/packing.h"
#include "guide/worker_process.h"
#include "tokendraw/error.h"

namespace tokendraw {
namespace {

using guide::Message;

// The CPU time that a guide gets on the worker that is kept for quick ones.
constexpr std::chrono::milliseconds kQuickCompile{20};

// Workers that are tried for one guide, if something else keeps ending them.
constexpr int kWorkersTried = 3;

struct Outcome {
  std::shared_ptr<const guide::Grammar> grammar;
  std::vector<std::string> warnings;
  std::string error;
  bool is_cacheable = true;  // False if another try might go better.
  bool blames_guide = true;
};

// The most recently used outcomes.
class OutcomeCache {
 public:
  explicit OutcomeCache(std::size_t capacity) : capacity_(capacity) {}

  std::optional<Outcome> find(const std::string& key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return std::nullopt;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->outcome;
  }

  void add(const std::string& key, const Outcome& outcome) {
    constexpr std::size_t kBookkeeping = 512;
    std::size_t bytes = kBookkeeping + key.size() + outcome.error.size() +
                        (outcome.grammar ? outcome.grammar->bytes() : 0);
    for (const std::string& warning : outcome.warnings) bytes += warning.size();
    if (bytes > capacity_) return;
    entries_.push_front({key, outcome, bytes});
    index_[entries_.front().key] = entries_.begin();
    for (size_ += bytes; size_ > capacity_; entries_.pop_back()) {
      size_ -= entries_.back().bytes;
      index_.erase(entries_.back().key);
    }
  }

 private:
  struct Entry {
    std::string key;
    Outcome outcome;
    std::size_t bytes;
  };

  std::size_t capacity_;
  std::size_t size_ = 0;
  std::list<Entry> entries_;
  std::unordered_map<std::string_view, std::list<Entry>::iterator> index_;
};

Message to_message(const GuidedDecoding& guide) {
  Message message{std::string(1, static_cast<char>(guide.kind)), guide.guide};
  message.insert(message.end(), guide.choices.begin(), guide.choices.end());
  return message;
}

std::string to_key(const Message& message) {
  std::string key;
  for (const std::string& part : message) key += std::to_string(part.size()) + ':' + part;
  return key;
}

}  // namespace

class GuideCompiler::Impl {
 public:
  Impl(std::shared_ptr<const Tokenizer> tokenizer, const GuideLimits& limits)
      : tokenizer_(std::move(tokenizer)), limits_(limits), cache_(limits.cache_bytes) {}

  ~Impl() {
    {
      const std::lock_guard lock(mutex_);
      closing_ = true;
    }
    wake_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  Ticket compile(const GuidedDecoding& guide, Callback done) {
    std::size_t bytes = guide.guide.size();
    for (const std::string& choice : guide.choices) bytes += choice.size() + 1;
    if (bytes > limits_.max_guide_bytes) {
      done({.error = "the guide has " + std::to_string(bytes) + " bytes, and the limit is " +
                     std::to_string(limits_.max_guide_bytes)});
      return nullptr;
    }
    Message request = to_message(guide);
    std::string key = to_key(request);

    std::unique_lock lock(mutex_);
    if (const std::optional<Outcome> outcome = cache_.find(key)) {
      lock.unlock();
      done(to_result(*outcome));
      return nullptr;
    }
    auto ticket = std::make_shared<Callback>(std::move(done));
    drop_unwanted();
    const auto [compilation, is_new] =
        compilations_.try_emplace(std::move(key), Compilation{std::move(request)});
    compilation->second.waiters.push_back(ticket);
    if (is_new) {
      queue_.push_back(&*compilation);
      add_thread(compilations_.size());
      wake_.notify_one();
    }
    return ticket;
  }

  void prepare() {
    const std::lock_guard lock(mutex_);
    add_thread(1);
  }

 private:
  struct Compilation {
    Message request;
    std::vector<std::weak_ptr<Callback>> waiters;
    bool has_slot = false;  // It is running, as one of the `workers` that may be slow.
    bool is_slow = false;   // It has outlasted kQuickCompile, and waits for a slot.

    bool is_wanted() {
      std::erase_if(waiters, [](const auto& waiter) { return waiter.expired(); });
      return !waiters.empty();
    }
  };
  using Compilations = std::unordered_map<std::string, Compilation>;
  using Queue = std::deque<Compilations::value_type*>;
  using Worker = std::unique_ptr<guide::WorkerProcess>;

  void drop_unwanted() {
    std::erase_if(queue_, [this](Compilations::value_type* compilation) {
      if (compilation->second.is_wanted()) return false;
      compilations_.erase(compilations_.find(compilation->first));
      return true;
    });
  }

  void add_thread(std::size_t wanted) {
    if (threads_.size() < std::min(wanted, limits_.workers + 1))
      threads_.emplace_back([this] { serve(); });
  }

  bool take_slot(Compilation& compilation) {
    if (!compilation.has_slot && slots_taken_ < limits_.workers) {
      compilation.has_slot = true;
      ++slots_taken_;
    }
    return compilation.has_slot;
  }

  // The oldest while there is a slot. Else the shortest that may be quick.
  Queue::iterator next_in_queue() {
    drop_unwanted();
    if (slots_taken_ < limits_.workers) return queue_.begin();
    const auto best = std::ranges::min_element(queue_, {}, [](const auto* compilation) {
      return std::pair(compilation->second.is_slow, compilation->first.size());
    });
    return best == queue_.end() || (*best)->second.is_slow ? queue_.end() : best;
  }

  void serve() {
    Worker worker;  // The kernel kills it if this thread ends.
    while (true) {
      // Ahead of need. If that fails, the next guide tries again and reports it.
      if (!worker) start_worker(worker);
      std::unique_lock lock(mutex_);
      Queue::iterator next;
      wake_.wait(lock, [&] {
        next = next_in_queue();
        return closing_ || next != queue_.end();
      });
      if (closing_) return;
      Compilations::value_type* entry = *next;
      auto& [key, compilation] = *entry;
      queue_.erase(next);
      take_slot(compilation);
      lock.unlock();
      const std::optional<Outcome> outcome = compile_in(worker, compilation);
      lock.lock();
      if (std::exchange(compilation.has_slot, false)) --slots_taken_;
      if (!queue_.empty()) wake_.notify_one();
      if (!outcome) {
        queue_.push_front(entry);  // Even if it was cancelled, a new waiter may have come since.
        continue;
      }
      if (outcome->is_cacheable) cache_.add(key, *outcome);
      const auto finished = compilations_.extract(compilations_.find(key));
      lock.unlock();
      for (const auto& waiter : finished.mapped().waiters) {
        if (const auto done = waiter.lock()) (*done)(to_result(*outcome));
      }
    }
  }

  // Returns the problem if that leaves no worker.
  std::string start_worker(Worker& worker) try {
    const guide::KeepWaiting is_open = [this] {
      const std::lock_guard lock(mutex_);
      return !closing_;
    };
    if (!is_open()) return "the engine is closing";
    auto started = std::make_unique<guide::WorkerProcess>(limits_);
    std::call_once(vocabulary_once_, [this] {
      matchers_ = std::make_shared<guide::Matchers>(*tokenizer_, 10 * limits_.token_time);
    });
    if (!guide::send_message(started->socket(), guide::pack(matchers_->token_texts()), is_open) ||
        !guide::receive_message(started->socket(), is_open)) {
      return "tokendraw-guide-worker ended as it started";
    }
    worker = std::move(started);
    return "";
  } catch (const std::exception& error) {
    return error.what();
  }

  // Returns nothing if the compilation was cancelled, or has to wait for a slot.
  std::optional<Outcome> compile_in(Worker& worker, Compilation& compilation) {
    std::optional<Outcome> outcome;
    for (int tried = 0; tried < kWorkersTried; ++tried) {
      const std::string problem = worker ? "" : start_worker(worker);
      outcome = worker ? ask(worker, compilation) : no_verdict(problem);
      if (!outcome || outcome->blames_guide) break;
    }
    return outcome;
  }

  static Outcome no_verdict(const std::string& problem) {
    return {.error =
                "the guide could not be compiled just now, through no fault of its own: " + problem,
            .is_cacheable = false,
            .blames_guide = false};
  }

  // Ends the worker unless it replies.
  std::optional<Outcome> ask(Worker& worker, Compilation& compilation) try {
    const std::chrono::nanoseconds started = worker->cpu_time();
    bool gives_way = false;
    bool late = false;
    const guide::KeepWaiting keep_waiting = [&] {
      const std::chrono::nanoseconds used = worker->cpu_time() - started;
      const std::lock_guard lock(mutex_);
      compilation.is_slow |= used > kQuickCompile;
      late = used > limits_.compile_time;
      gives_way =
          closing_ || !compilation.is_wanted() || (compilation.is_slow && !take_slot(compilation));
      return !gives_way && !late;
    };
    if (guide::send_message(worker->socket(), compilation.request, keep_waiting)) {
      if (const auto reply = guide::receive_message(worker->socket(), keep_waiting)) {
        if (reply->at(0) != guide::kCompiled) return Outcome{.error = reply->at(1)};
        return Outcome{
            .grammar = std::make_shared<guide::Grammar>(guide::unpack_grammar(reply->at(1))),
            .warnings = {reply->begin() + 2, reply->end()}};
      }
    }
    const bool crashed = worker->end();
    worker.reset();
    if (gives_way) return std::nullopt;
    if (!late && !crashed) return no_verdict("tokendraw-guide-worker was killed");
    return Outcome{
        .error = late ? "the guide did not compile within " +
                            std::to_string(limits_.compile_time.count()) + " ms of CPU time"
                      : "the guide is too complex: its compiler ran out of memory or stack",
        .is_cacheable = false};
  } catch (const std::exception& error) {
    worker.reset();
    return no_verdict(error.what());
  }

  CompileResult to_result(const Outcome& outcome) const {
    if (!outcome.grammar) return {.error = outcome.error, .blames_guide = outcome.blames_guide};
    return {.constraint = matchers_->start(outcome.grammar), .warnings = outcome.warnings};
  }

  const std::shared_ptr<const Tokenizer> tokenizer_;
  const GuideLimits limits_;
  std::once_flag vocabulary_once_;
  std::shared_ptr<guide::Matchers> matchers_;

  std::mutex mutex_;  // Guards the rest, and every compilation's waiters.
  std::condition_variable wake_;
  bool closing_ = false;
  OutcomeCache cache_;
  Compilations compilations_;  // Queued and running.
  Queue queue_;
  std::size_t slots_taken_ = 0;
  std::vector<std::thread> threads_;
};

GuideCompiler::GuideCompiler(std::shared_ptr<const Tokenizer> tokenizer, GuideLimits limits)
    : impl_(std::make_unique<Impl>(std::move(tokenizer), limits)) {}

GuideCompiler::~GuideCompiler() = default;

void GuideCompiler::prepare() { impl_->prepare(); }

GuideCompiler::Ticket GuideCompiler::compile(const GuidedDecoding& guide, Callback done) {
  return impl_->compile(guide, std::move(done));
}

std::unique_ptr<Constraint> GuideCompiler::compile(const GuidedDecoding& guide) {
  const auto promise = std::make_shared<std::promise<CompileResult>>();
  std::future<CompileResult> future = promise->get_future();
  const Ticket ticket =
      compile(guide, [promise](CompileResult result) { promise->set_value(std::move(result)); });
  CompileResult result = future.get();
  if (!result.blames_guide) throw std::runtime_error(result.error);
  if (!result.constraint) throw InvalidRequest("guided_decoding", result.error);
  return std::move(result.constraint);
}

}  // namespace tokendraw
