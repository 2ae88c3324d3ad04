#include "server/service/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

namespace tokendraw::server {
namespace {

using prometheus::MetricType;

const std::string kPrefix = "tokendraw_";

double seconds(std::chrono::steady_clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

// The engine keeps its own totals, so they are read when someone asks.
void add_engine_metrics(const Engine& engine, std::vector<prometheus::MetricFamily>& families) {
  const auto add = [&](MetricType type, const char* name, auto value, const char* help) {
    prometheus::ClientMetric metric;
    metric.gauge.value = metric.counter.value = static_cast<double>(value);
    families.push_back({kPrefix + name, help, type, {metric}});
  };
  const EngineStats stats = engine.stats();
  constexpr auto kGauge = MetricType::Gauge;
  constexpr auto kCounter = MetricType::Counter;
  add(kGauge, "requests_waiting", stats.waiting_requests, "Requests in the queue.");
  add(kGauge, "requests_running", stats.running_requests, "Requests in the batch.");
  add(kGauge, "cache_tokens_capacity", engine.limits().cache_tokens, "The size of the cache.");
  add(kGauge, "cache_tokens_held", stats.cache_tokens_held, "Cache that requests hold.");
  add(kGauge, "cache_tokens_reusable", stats.cache_tokens_reusable, "Cache of kept prefixes.");
  add(kGauge, "prompt_cache_bytes", stats.prompt_cache_bytes, "Memory of parked prefixes.");
  add(kCounter, "steps_total", stats.steps, "Decode steps.");
  add(kCounter, "prompt_tokens_read_total", stats.prompt_tokens_read, "Prompt tokens computed.");
  add(kCounter, "prompt_tokens_reused_total", stats.prompt_tokens_reused,
      "Prompt tokens found in the cache.");
  add(kCounter, "prompt_tokens_saved_total", stats.prompt_tokens_saved,
      "Prompt tokens put into hand-overs.");
  add(kCounter, "prompt_tokens_restored_total", stats.prompt_tokens_restored,
      "Prompt tokens taken from hand-overs, and so not computed.");
  add(kCounter, "generated_tokens_total", stats.generated_tokens, "Tokens generated.");
  add(kCounter, "draft_tokens_total", stats.drafted_tokens, "Draft tokens checked.");
  add(kCounter, "draft_tokens_accepted_total", stats.accepted_tokens, "Draft tokens kept.");
  add(kCounter, "encoded_images_total", stats.encoded_images,
      "Images that the encoder has run on.");
  add(kCounter, "preemptions_total", stats.preemptions, "Requests set aside for want of cache.");
  add(kCounter, "step_seconds_total", stats.step_seconds, "Time in decode steps.");
  add(kCounter, "forward_seconds_total", stats.forward_seconds, "Time in the model.");
  add(kCounter, "sampler_seconds_total", stats.sampler_seconds, "Time in the sampler.");
}

}  // namespace

struct Metrics::Impl {
  const Engine& engine;
  prometheus::Registry registry{};

  prometheus::Family<prometheus::Counter>& replies =
      counters("replies_total", "Replies by route and status.");
  prometheus::Counter& cancelled =
      counters("requests_cancelled_total", "Requests dropped before their end.").Add({});
  prometheus::Gauge& connections = prometheus::BuildGauge()
                                       .Name(kPrefix + "connections")
                                       .Help("Open HTTP connections.")
                                       .Register(registry)
                                       .Add({});
  prometheus::Histogram& queue = histogram("queue_seconds", "From arrival to the first step.");
  prometheus::Histogram& first_token =
      histogram("time_to_first_token_seconds", "From arrival to the first token.");
  prometheus::Histogram& per_token =
      histogram("time_per_token_seconds", "A request's mean time for each later token.");

  prometheus::Family<prometheus::Counter>& counters(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(kPrefix + name).Help(help).Register(registry);
  }

  prometheus::Histogram& histogram(const char* name, const char* help) {
    const prometheus::Histogram::BucketBoundaries buckets{
        0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 60};
    auto& family = prometheus::BuildHistogram().Name(kPrefix + name).Help(help).Register(registry);
    return family.Add({}, buckets);
  }
};

Metrics::Metrics(const Engine& engine) : impl_(new Impl{engine}) {}
Metrics::~Metrics() = default;

void Metrics::count_reply(std::string_view route, int status) {
  impl_->replies.Add({{"route", std::string(route)}, {"status", std::to_string(status)}})
      .Increment();
}

void Metrics::count_finished(const Usage& usage) {
  if (usage.completion_tokens == 0) return;
  impl_->queue.Observe(seconds(usage.first_scheduled - usage.arrived));
  impl_->first_token.Observe(seconds(usage.first_token - usage.arrived));
  if (usage.completion_tokens == 1) return;
  impl_->per_token.Observe(seconds(usage.last_token - usage.first_token) /
                           static_cast<double>(usage.completion_tokens - 1));
}

void Metrics::count_cancelled() { impl_->cancelled.Increment(); }

void Metrics::set_connections(std::size_t open) {
  impl_->connections.Set(static_cast<double>(open));
}

std::string Metrics::text() const {
  std::vector<prometheus::MetricFamily> families = impl_->registry.Collect();
  add_engine_metrics(impl_->engine, families);
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace tokendraw::server
