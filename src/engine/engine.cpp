// The engine: continuous batching over a Model, on a thread of its own.
//
//   caller's thread     submit(): tokenize and check (PreparedRequest), then queue an Arrival
//                          │
//   engine's thread     receive(): wait for its grammar, images and hand-over; schedule it
//                       ┌─▶ Scheduler::plan(): who holds the KV cache, and which tokens run
//                       │   Stepper::step(): drafts, one forward pass, and every request's draws
//                       │     while the GuidePool's threads make the masks
//                       └── send_outputs(): a chunk to each request's Channel
//                          │
//   caller's thread     Generation::poll(), next() or wait()
#include "tokendraw/engine.h"

#include <future>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "engine/channel.h"
#include "engine/image_queue.h"
#include "engine/prefetched_guide.h"
#include "engine/reasoning.h"
#include "engine/step.h"
#include "guide/compiler.h"
#include "options/table.h"
#include "tokendraw/error.h"

namespace tokendraw {
namespace {

using engine::ActiveRequest;
using Clock = std::chrono::steady_clock;

// Long enough for a client to send the request that follows a reply.
constexpr std::chrono::milliseconds kQuietTime{50};

// The pause after a request ends is at most this long, and this small beside a step.
constexpr std::chrono::milliseconds kLongestPause{4};
constexpr int kStepsPerPause = 10;

EngineOptions checked(EngineOptions options, const Model* model, const Tokenizer* tokenizer) {
  const auto require = [](bool condition, const std::string& rule) {
    if (!condition) throw std::invalid_argument(rule);
  };
  require(model && tokenizer, "an engine needs a model and a tokenizer");
  check_ranges(options);
  if (options.draft_model) {
    require(options.draft_model.get() != model, "draft_model: must have a cache of its own");
    require(options.draft_tokenizer != nullptr, "draft_tokenizer: a draft model needs one");
    engine::check_draft_vocabulary(*tokenizer, *options.draft_tokenizer);
  }
  return options;
}

std::optional<HandoverSeal> make_seal(const std::string& key, Model& model) {
  if (key.empty()) return std::nullopt;
  return HandoverSeal(key, model.state_format(), model.limits().vocab_size);
}

std::size_t hash_of(const GuidedDecoding& guide) {
  std::size_t hash = std::hash<std::string>()(guide.guide);
  for (const std::string& choice : guide.choices)
    hash = 31 * hash + std::hash<std::string>()(choice);
  return hash;
}

template <typename T>
bool is_ready(const std::future<T>& future) {
  return future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace

class Engine::Impl {
 public:
  Impl(std::shared_ptr<Model> model, std::shared_ptr<const Tokenizer> tokenizer,
       EngineOptions options)
      : options_(checked(std::move(options), model.get(), tokenizer.get())),
        model_(std::move(model)),
        tokenizer_(std::move(tokenizer)),
        seal_(make_seal(options_.handover_key, *model_)),
        guide_pool_(options_.guides.token_time, wakeup_, [this] { return is_alone(); }),
        compiler_(tokenizer_, options_.guides),
        cache_(*model_, *tokenizer_, options_),
        thread_([this] { loop(); }) {}

  ~Impl() {
    {
      const std::scoped_lock lock(mutex_);
      closing_ = true;
    }
    wakeup_->ring();
    thread_.join();
  }

  Generation submit(Request request) {
    {
      const std::scoped_lock lock(mutex_);
      check_queue();  // Before the work of tokenizing, and again after it.
    }
    const HandoverSource source = request.handover_source;
    Arrival arrival{activate(std::move(request))};
    const std::shared_ptr<Generation::Channel> channel = arrival.active->prepared().channel;
    if (arrival.active->prepared().params.guided_decoding) {
      request_grammar(arrival);
    } else {
      arrival.active->start(nullptr);
    }
    if (!arrival.active->images().empty()) request_images(arrival);
    if (source) request_handover(arrival, source);
    if (!arrival.waits()) channel->send(*arrival.active->collect({}));
    {
      const std::scoped_lock lock(mutex_);
      check_queue();
      inbox_.push_back(std::move(arrival));
      ++unfinished_;
    }
    wakeup_->ring();
    return Generation(channel);
  }

  void prepare_for_guides() {
    guide_pool_.start();
    compiler_.prepare();
  }

  EngineStats stats() const {
    const std::scoped_lock lock(mutex_);
    EngineStats stats = published_;
    stats.waiting_requests = unfinished_ - stats.running_requests;
    stats.encoded_images = image_queue_.encoded_count();
    return stats;
  }

  const ModelLimits& limits() const { return cache_.limits(); }
  const Tokenizer& tokenizer() const { return *tokenizer_; }
  const HandoverSeal* handover_seal() const { return seal_ ? &*seal_ : nullptr; }

 private:
  // A request on its way to the scheduler. It has started, unless it waits for a grammar.
  struct Arrival {
    std::unique_ptr<ActiveRequest> active;
    std::future<CompileResult> grammar;
    GuideCompiler::Ticket ticket;
    std::future<HandoverPtr> handover;
    HandoverTicket handover_ticket;
    std::future<std::shared_ptr<const engine::EncodedImages>> images;
    engine::ImageQueue::Ticket images_ticket;

    // Its first chunk is held back while this is true.
    bool waits() const { return grammar.valid() || handover.valid() || images.valid(); }
  };

  std::unique_ptr<ActiveRequest> activate(Request request) {
    const bool context_only = request.context_only;
    HandoverPtr handover = std::move(request.handover);
    const int roles = int{context_only} + int{!!handover} + int{!!request.handover_source};
    if (roles > 0 && !seal_) throw InvalidRequest("handover", "this engine has no handover_key");
    if (roles > 1) {
      throw InvalidRequest("handover", "set one of context_only, handover and handover_source");
    }
    engine::PreparedRequest prepared = engine::prepare_request(
        std::move(request), *tokenizer_, token_index_, limits(), image_encoder_, options_);
    if (roles > 0 && !prepared.images.empty()) {
      throw InvalidRequest("handover", "does not work with an image in the prompt");
    }
    if (roles > 0) prepared.model_digest = seal_->model_digest();
    prepared.acceptance_rates = &acceptance_rates_;
    prepared.channel = std::make_shared<Generation::Channel>();
    prepared.channel->wakeup = wakeup_;
    if (context_only) return engine::make_prefill_request(std::move(prepared));
    std::unique_ptr<ActiveRequest> active = prepared.strategy == Strategy::beam_search
                                                ? engine::make_beam_request(std::move(prepared))
                                                : engine::make_sampled_request(std::move(prepared));
    if (handover) active->take_over(std::move(handover));
    return active;
  }

  // The grammar is ready once it has compiled and has its first mask.
  void request_grammar(Arrival& arrival) {
    guide_pool_.start();
    const engine::PreparedRequest& prepared = arrival.active->prepared();
    const auto promise = std::make_shared<std::promise<CompileResult>>();
    arrival.grammar = promise->get_future();
    const auto deliver = [promise, wakeup = wakeup_](CompileResult result) {
      promise->set_value(std::move(result));
      wakeup->ring();
    };
    const GuidedDecoding& asked = *prepared.params.guided_decoding;
    const auto queue = std::make_shared<engine::GuideQueue>(guide_pool_, hash_of(asked));
    const auto start = [queue, deliver, reasoning = prepared.reasoning,
                        vocab_size = prepared.vocabulary.size](CompileResult result) {
      if (!result.constraint) return deliver(std::move(result));
      std::unique_ptr<Constraint> guide = std::move(result.constraint);
      if (reasoning) guide = engine::after_reasoning(reasoning, std::move(guide));
      engine::PrefetchedGuide::start(
          queue, std::move(guide), vocab_size,
          [deliver, warnings = std::move(result.warnings)](std::unique_ptr<Constraint> first) {
            deliver({std::move(first), warnings});
          });
    };
    arrival.ticket = compiler_.compile(asked, start);
  }

  void request_images(Arrival& arrival) {
    const auto promise =
        std::make_shared<std::promise<std::shared_ptr<const engine::EncodedImages>>>();
    arrival.images = promise->get_future();
    const auto deliver = [promise, wakeup = wakeup_](auto images, const std::exception_ptr& error) {
      error ? promise->set_exception(error) : promise->set_value(std::move(images));
      wakeup->ring();
    };
    arrival.images_ticket = image_queue_.encode(arrival.active->images().take_images(), deliver);
  }

  void request_handover(Arrival& arrival, const HandoverSource& source) const {
    auto promise = std::make_shared<std::promise<HandoverPtr>>();
    arrival.handover = promise->get_future();
    // A source may keep this callback. Dropping the promise stops that from pinning the KV state.
    auto deliver = [promise = std::move(promise), wakeup = wakeup_](
                       HandoverPtr handover, const std::exception_ptr& error) mutable {
      error ? promise->set_exception(error) : promise->set_value(std::move(handover));
      promise.reset();
      wakeup->ring();
    };
    const engine::PreparedRequest& prepared = arrival.active->prepared();
    arrival.handover_ticket =
        source(prepared.prompt, PromptScoring::of(prepared.params), std::move(deliver));
  }

  // Requests that the batch has room for do not count as queued, even before the loop sees them.
  void check_queue() const {
    if (closing_) throw Overloaded("the engine is closing");
    const std::size_t capacity = crowded_ ? published_.running_requests : options_.max_batch_size;
    if (unfinished_ < capacity || unfinished_ - capacity < options_.max_queue_size) return;
    throw Overloaded("the queue is full: " + std::to_string(options_.max_queue_size) +
                     " requests are waiting");
  }

  void loop() {
    while (!has_closed_) {
      if (scheduler_.idle()) park_while_quiet();
      if (wakeup_->answer(scheduler_.idle())) {
        receive();
        send_outputs();
      }
      if (stepper_.resume()) send_outputs();
      if (scheduler_.idle()) continue;
      const auto started = Clock::now();
      bool ran = false;
      {
        const engine::Stopwatch watch(stats_.step_seconds);
        const std::size_t spare_tokens = scheduler_.plan();
        publish(0);
        ran = stepper_.step(spare_tokens);
        stats_.steps += ran ? 1 : 0;
      }
      if (ran) guide_pool_.start_step(Clock::now() - started);
      const std::size_t running = scheduler_.running().size();
      send_outputs();
      if (scheduler_.running().size() < running) await_follow_up(Clock::now() - started);
      if (!ran) await_late_guides();
    }
  }

  void await_late_guides() {
    const auto& running = scheduler_.running();
    if (std::ranges::none_of(running, &ActiveRequest::is_late)) return;
    wakeup_->wait([&](bool rung) {
      return rung || std::ranges::any_of(running, &ActiveRequest::can_resume);
    });
  }

  // Whether waiting for the running request's guide would keep nothing else waiting.
  bool is_alone() const {
    const std::scoped_lock lock(mutex_);
    return unfinished_ == 1 && !closing_ &&
           !scheduler_.running().front()->prepared().channel->cancelled;
  }

  // An agent's next request comes a moment after its last reply. A short pause lets it join the
  // next step, where it would otherwise wait a whole one.
  void await_follow_up(Clock::duration step) {
    const auto end = Clock::now() + std::min<Clock::duration>(step / kStepsPerPause, kLongestPause);
    while (!scheduler_.idle() && !scheduler_.has_waiting() &&
           wakeup_->rings_within(end - Clock::now())) {
      wakeup_->answer(false);
      receive();
      send_outputs();
      if (Clock::now() >= end) return;
    }
  }

  // Parks prefixes in idle time, so that the next request need not, and finds contiguous free
  // cells.
  void park_while_quiet() {
    if (!cache_.can_park() || wakeup_->rings_within(kQuietTime)) return;
    while (cache_.park_oldest() && !wakeup_->rings_within({})) {
    }
    publish(0);
  }

  // Takes in new requests, grammars, images, hand-overs and cancellations.
  void receive() {
    {
      const std::scoped_lock lock(mutex_);
      std::ranges::move(inbox_, std::back_inserter(arrivals_));
      inbox_.clear();
      has_closed_ = closing_;
    }
    for (Arrival& arrival : arrivals_) {
      ActiveRequest& active = *arrival.active;
      if (has_closed_ || active.prepared().channel->cancelled) {
        active.cancel();
      } else if (arrival.waits()) {
        active.guarded([&] { take_ready_results(arrival); });
        if (arrival.waits() && !active.finished()) continue;
      }
      if (active.finished()) {
        done_.push_back(std::move(arrival.active));
      } else {
        scheduler_.add(std::move(arrival.active));
      }
    }
    std::erase_if(arrivals_, [](const Arrival& arrival) { return !arrival.active; });
    scheduler_.cancel(has_closed_);
  }

  static void take_ready_results(Arrival& arrival) {
    ActiveRequest& active = *arrival.active;
    if (arrival.grammar.valid() && is_ready(arrival.grammar)) {
      CompileResult grammar = arrival.grammar.get();
      if (!grammar.blames_guide) throw Overloaded(grammar.error);
      if (!grammar.constraint) throw InvalidRequest("guided_decoding", grammar.error);
      active.warn(std::move(grammar.warnings));
      active.start(std::move(grammar.constraint));
    }
    if (arrival.images.valid() && is_ready(arrival.images)) {
      active.images().set_encoded(arrival.images.get());
    }
    if (arrival.handover.valid() && is_ready(arrival.handover)) {
      active.take_over(arrival.handover.get());
    }
    if (!arrival.waits()) active.prepared().channel->send(*active.collect({}));
  }

  // The statistics go first, so that whoever sees a request end also sees its cache freed.
  void send_outputs() {
    const engine::Stopwatch watch(stats_.step_seconds);
    scheduler_.reap(done_);
    const Usage::Time now = std::chrono::steady_clock::now();
    const auto collect = [&](const std::vector<std::unique_ptr<ActiveRequest>>& requests) {
      for (const auto& active : requests) {
        std::optional<Output> chunk = active->collect(now);
        if (!chunk) continue;
        for (const auto& output : chunk->outputs)
          stats_.generated_tokens += output.token_ids.size();
        outbox_.emplace_back(active->prepared().channel.get(), std::move(*chunk));
      }
    };
    collect(done_);
    collect(scheduler_.running());
    publish(done_.size());
    for (auto& [channel, chunk] : outbox_) channel->send(std::move(chunk));
    outbox_.clear();
    done_.clear();
  }

  void publish(std::size_t finished) {
    stats_.running_requests = scheduler_.running().size();
    stats_.cache_tokens_held = cache_.held();
    stats_.cache_tokens_reusable = cache_.reusable();
    stats_.prompt_cache_bytes = cache_.parked_bytes();
    const std::scoped_lock lock(mutex_);
    published_ = stats_;
    unfinished_ -= finished;
    crowded_ = scheduler_.blocked();
  }

  const EngineOptions options_;
  const std::shared_ptr<Model> model_;
  const std::shared_ptr<const Tokenizer> tokenizer_;
  const std::optional<HandoverSeal> seal_;
  const std::shared_ptr<engine::Wakeup> wakeup_ = std::make_shared<engine::Wakeup>();
  engine::GuidePool guide_pool_;
  GuideCompiler compiler_;  // Its callbacks use the pool.
  ImageEncoder* const image_encoder_ = model_->image_encoder();
  engine::ImageQueue image_queue_{image_encoder_, options_.images.cache_bytes};
  const engine::TokenIndex token_index_{*tokenizer_, model_->limits().vocab_size};

  // Only the engine's thread touches these.
  bool has_closed_ = false;
  EngineStats stats_;
  engine::EngineRates acceptance_rates_;
  engine::KvCache cache_;
  engine::Speculator speculator_{cache_.limits(), options_, stats_};
  engine::Scheduler scheduler_{cache_, options_, stats_};
  engine::Stepper stepper_{cache_, speculator_, scheduler_, stats_};
  std::vector<Arrival> arrivals_;
  std::vector<std::unique_ptr<ActiveRequest>> done_;
  std::vector<std::pair<Generation::Channel*, Output>> outbox_;

  mutable std::mutex mutex_;  // Guards the rest.
  std::vector<Arrival> inbox_;
  EngineStats published_;
  std::size_t unfinished_ = 0;
  bool crowded_ = false;
  bool closing_ = false;

  std::thread thread_;
};

Engine::Engine(std::shared_ptr<Model> model, std::shared_ptr<const Tokenizer> tokenizer,
               EngineOptions options)
    : impl_(std::make_unique<Impl>(std::move(model), std::move(tokenizer), std::move(options))) {}

Engine::~Engine() = default;

Generation Engine::submit(Request request) { return impl_->submit(std::move(request)); }
void Engine::prepare_for_guides() { impl_->prepare_for_guides(); }
EngineStats Engine::stats() const { return impl_->stats(); }
const ModelLimits& Engine::limits() const { return impl_->limits(); }
const Tokenizer& Engine::tokenizer() const { return impl_->tokenizer(); }
const HandoverSeal* Engine::handover_seal() const { return impl_->handover_seal(); }

}  // namespace tokendraw
