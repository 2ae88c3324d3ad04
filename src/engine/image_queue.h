// Decodes and encodes images on a thread of its own, since one takes as long as hundreds of steps,
// and keeps the latest results. Requests take turns by the image. Thread-safe.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

#include "engine/prompt_images.h"

namespace tokendraw::engine {

class ImageQueue {
 public:
  // Gets the images in their order, or the reason why not. It must not block or throw.
  using Callback = std::function<void(std::shared_ptr<const EncodedImages>, std::exception_ptr)>;

  struct Job {
    std::vector<KeyedImage> images;
    EncodedImages encoded;
    Callback done;
  };

  // Dropping the last copy cancels the work.
  using Ticket = std::shared_ptr<Job>;

  // `encoder` must outlive it. Its thread starts with the first job.
  ImageQueue(ImageEncoder* encoder, std::size_t cache_bytes)
      : encoder_(encoder), cache_bytes_(cache_bytes) {}
  ~ImageQueue();

  // Calls `done` once: before returning if all the images are at hand, else from the thread.
  [[nodiscard]] Ticket encode(std::vector<KeyedImage> images, Callback done);

  std::uint64_t encoded_count() const;

 private:
  struct Cached {
    std::string key;
    std::shared_ptr<const EncodedImage> image;
  };

  void serve();
  std::deque<std::weak_ptr<Job>>::iterator next_job();
  std::shared_ptr<const EncodedImage> encode_one(const Image& image, const std::weak_ptr<Job>& job);
  bool fill_from_cache(Job& job);
  void remember(Cached entry);
  static void deliver(Job& job);

  ImageEncoder* const encoder_;
  const std::size_t cache_bytes_;

  // Of all results, in the cache or in requests. A result may be dropped on any thread.
  const std::shared_ptr<std::atomic<std::size_t>> live_bytes_ =
      std::make_shared<std::atomic<std::size_t>>();

  mutable std::mutex mutex_;  // Guards the rest, and the jobs.
  std::condition_variable wake_;
  std::deque<std::weak_ptr<Job>> jobs_;
  std::size_t cached_bytes_ = 0;
  std::uint64_t encoded_count_ = 0;
  bool closing_ = false;
  std::list<Cached> cache_;  // The latest first.
  std::thread thread_;
};

}  // namespace tokendraw::engine
