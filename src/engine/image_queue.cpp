#include "engine/image_queue.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

namespace tokendraw::engine {
namespace {

// Waiting requests hold their encoded images, so past this the encoder lets the model catch up.
constexpr std::size_t kMaxHeldImageBytes = std::size_t{1} << 30;
constexpr std::chrono::milliseconds kHeldImagesPoll{20};

// With no core to spare, streams get about three quarters of the time.
constexpr int kEncoderNiceness = 5;

std::size_t bytes_of(const EncodedImage& image) {
  return std::span(image.embeddings).size_bytes() + std::span(image.tokens).size_bytes();
}

}  // namespace

ImageQueue::~ImageQueue() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

ImageQueue::Ticket ImageQueue::encode(std::vector<KeyedImage> images, Callback done) {
  auto job = std::make_shared<Job>(Job{std::move(images), {}, std::move(done)});
  std::unique_lock lock(mutex_);
  if (fill_from_cache(*job)) {
    lock.unlock();
    deliver(*job);
    return nullptr;
  }
  jobs_.push_back(job);
  if (!thread_.joinable()) thread_ = std::thread([this] { serve(); });
  wake_.notify_one();
  return job;
}

std::uint64_t ImageQueue::encoded_count() const {
  const std::scoped_lock lock(mutex_);
  return encoded_count_;
}

// Takes the job's next images for as long as they are cached. Returns whether it has them all.
bool ImageQueue::fill_from_cache(Job& job) {
  while (job.encoded.size() < job.images.size()) {
    const auto found = std::ranges::find(cache_, job.images[job.encoded.size()].key, &Cached::key);
    if (found == cache_.end()) return false;
    cache_.splice(cache_.begin(), cache_, found);
    job.encoded.push_back(found->image);
  }
  return true;
}

void ImageQueue::remember(Cached entry) {
  cached_bytes_ += bytes_of(*entry.image);
  cache_.push_front(std::move(entry));
  for (; cached_bytes_ > cache_bytes_; cache_.pop_back())
    cached_bytes_ -= bytes_of(*cache_.back().image);
}

void ImageQueue::deliver(Job& job) {
  job.images.clear();
  job.done(std::make_shared<EncodedImages>(std::move(job.encoded)), nullptr);
}

// When memory is short only the jobs that hold some go on, or they might wait for each other.
std::deque<std::weak_ptr<ImageQueue::Job>>::iterator ImageQueue::next_job() {
  std::erase_if(jobs_, [](const auto& job) { return job.expired(); });
  if (*live_bytes_ <= cached_bytes_ + kMaxHeldImageBytes) return jobs_.begin();
  return std::ranges::max_element(jobs_, {}, [](const auto& each) {
    const Ticket job = each.lock();
    return job ? job->encoded.size() : 0;
  });
}

void ImageQueue::serve() {
  // On Linux this is the thread's own, and the threads that it starts inherit it.
  setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, gettid()) + kEncoderNiceness);
  std::unique_lock lock(mutex_);
  while (true) {
    wake_.wait(lock, [this] { return closing_ || !jobs_.empty(); });
    if (closing_) return;
    const auto next = next_job();
    Ticket job = next == jobs_.end() ? nullptr : next->lock();
    if (!job) continue;
    if (job->encoded.empty() && *live_bytes_ > cached_bytes_ + kMaxHeldImageBytes) {
      job.reset();
      wake_.wait_for(lock, kHeldImagesPoll);
      continue;
    }
    const std::weak_ptr<Job> turn = std::move(*next);
    jobs_.erase(next);

    std::exception_ptr error;
    if (!fill_from_cache(*job)) {
      const KeyedImage wanted = job->images[job->encoded.size()];
      job.reset();  // So that its request can still cancel it.
      lock.unlock();
      std::shared_ptr<const EncodedImage> result;
      try {
        result = encode_one(wanted.image, turn);
      } catch (...) {
        error = std::current_exception();
      }
      lock.lock();
      job = turn.lock();
      if (!job || closing_) continue;
      if (result) {
        ++encoded_count_;
        job->encoded.push_back(result);
        remember({wanted.key, std::move(result)});
      }
    }
    if (!error && !fill_from_cache(*job)) {
      jobs_.push_back(turn);
      continue;
    }
    lock.unlock();
    error ? job->done(nullptr, error) : deliver(*job);
    job.reset();
    lock.lock();
  }
}

std::shared_ptr<const EncodedImage> ImageQueue::encode_one(const Image& image,
                                                           const std::weak_ptr<Job>& job) {
  const auto is_wanted = [&] {
    const std::scoped_lock lock(mutex_);
    return !closing_ && !job.expired();
  };
  auto* result = new EncodedImage(encoder_->encode(image.decode(), is_wanted));
  *live_bytes_ += bytes_of(*result);
  return {result, [live_bytes = live_bytes_](const EncodedImage* dropped) {
            *live_bytes -= bytes_of(*dropped);
            delete dropped;
          }};
}

}  // namespace tokendraw::engine
