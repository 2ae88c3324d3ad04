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

struct Outcome {
  std::shared_ptr<const guide::Grammar> grammar;
  std::string error;
  bool is_cacheable = true;  // False if another try might go better.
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
    const std::size_t bytes = kBookkeeping + key.size() + outcome.error.size() +
                              (outcome.grammar ? outcome.grammar->bytes() : 0);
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
      if (threads_.size() < std::clamp<std::size_t>(limits_.workers, 1, compilations_.size())) {
        threads_.emplace_back([this] { serve(); });
      }
      wake_.notify_one();
    }
    return ticket;
  }

 private:
  struct Compilation {
    Message request;
    std::vector<std::weak_ptr<Callback>> waiters;

    bool is_wanted() {
      std::erase_if(waiters, [](const auto& waiter) { return waiter.expired(); });
      return !waiters.empty();
    }
  };
  using Compilations = std::unordered_map<std::string, Compilation>;
  using Worker = std::unique_ptr<guide::WorkerProcess>;

  void drop_unwanted() {
    std::erase_if(queue_, [this](Compilations::value_type* compilation) {
      if (compilation->second.is_wanted()) return false;
      compilations_.erase(compilations_.find(compilation->first));
      return true;
    });
  }

  void serve() {
    Worker worker;  // The kernel kills it if this thread ends.
    std::unique_lock lock(mutex_);
    while (true) {
      wake_.wait(lock, [this] { return closing_ || !queue_.empty(); });
      if (closing_) return;
      drop_unwanted();
      if (queue_.empty()) continue;
      Compilations::value_type* compilation = queue_.front();
      queue_.pop_front();
      lock.unlock();
      const std::optional<Outcome> outcome = compile_in(worker, compilation->second);
      lock.lock();
      if (!outcome) {
        queue_.push_front(compilation);  // A new waiter may have come since it was cancelled.
        continue;
      }
      if (outcome->is_cacheable) cache_.add(compilation->first, *outcome);
      const auto finished = compilations_.extract(compilations_.find(compilation->first));
      lock.unlock();
      for (const auto& waiter : finished.mapped().waiters) {
        if (const auto done = waiter.lock()) (*done)(to_result(*outcome));
      }
      lock.lock();
    }
  }

  // Starts the worker if need be. Returns nothing if the compilation was cancelled.
  std::optional<Outcome> compile_in(Worker& worker, Compilation& compilation) try {
    std::call_once(vocabulary_once_, [this] {
      matchers_ = std::make_shared<guide::Matchers>(*tokenizer_, 10 * limits_.token_time);
    });
    const auto deadline = std::chrono::steady_clock::now() + limits_.compile_time;
    bool cancelled = false;
    bool late = false;
    const guide::KeepWaiting keep_waiting = [&] {
      const std::lock_guard lock(mutex_);
      cancelled = closing_ || !compilation.is_wanted();
      late = std::chrono::steady_clock::now() > deadline;
      return !cancelled && !late;
    };

    // A worker may have been killed while it was idle.
    bool sent = worker && guide::send_message(worker->socket(), compilation.request, keep_waiting);
    if (!sent && !cancelled && !late) {
      worker = std::make_unique<guide::WorkerProcess>(limits_);
      sent = guide::send_message(worker->socket(), guide::pack(matchers_->token_texts()),
                                 keep_waiting) &&
             guide::send_message(worker->socket(), compilation.request, keep_waiting);
    }
    if (sent) {
      if (const auto reply = guide::receive_message(worker->socket(), keep_waiting)) {
        if (reply->at(0) != guide::kCompiled) return Outcome{.error = reply->at(1)};
        return Outcome{std::make_shared<guide::Grammar>(guide::unpack_grammar(reply->at(1)))};
      }
    }
    worker.reset();
    if (cancelled) return std::nullopt;
    return Outcome{
        .error = late ? "the guide did not compile within " +
                            std::to_string(limits_.compile_time.count()) + " ms"
                      : "the guide is too complex: its compiler ran out of memory or stack",
        .is_cacheable = false};
  } catch (const std::exception& error) {
    worker.reset();
    return Outcome{.error = error.what(), .is_cacheable = false};
  }

  CompileResult to_result(const Outcome& outcome) const {
    if (!outcome.grammar) return {.error = outcome.error};
    return {matchers_->start(outcome.grammar)};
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
  std::deque<Compilations::value_type*> queue_;
  std::vector<std::thread> threads_;
};

GuideCompiler::GuideCompiler(std::shared_ptr<const Tokenizer> tokenizer, GuideLimits limits)
    : impl_(std::make_unique<Impl>(std::move(tokenizer), limits)) {}

GuideCompiler::~GuideCompiler() = default;

GuideCompiler::Ticket GuideCompiler::compile(const GuidedDecoding& guide, Callback done) {
  return impl_->compile(guide, std::move(done));
}

std::unique_ptr<Constraint> GuideCompiler::compile(const GuidedDecoding& guide) {
  const auto promise = std::make_shared<std::promise<CompileResult>>();
  std::future<CompileResult> future = promise->get_future();
  const Ticket ticket =
      compile(guide, [promise](CompileResult result) { promise->set_value(std::move(result)); });
  CompileResult result = future.get();
  if (!result.constraint) throw InvalidRequest("guided_decoding", result.error);
  return std::move(result.constraint);
}

}  // namespace tokendraw
