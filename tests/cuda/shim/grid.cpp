// ThreadSanitizer does not instrument this file, so the scheduler's own state is no race. It does
// intercept memcpy and memset, so copies are volatile.

#include "cuda/shim/grid.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "cuda/shim/fiber.h"
#include "kernels/cuda/launch.h"

namespace tokendraw::shim {
namespace {

using cuda::kThreads;
using cuda::kWarps;
using cuda::kWarpSize;

// Three blocks of 64 threads fit the 256 that ThreadSanitizer follows at once.
constexpr std::size_t kMultiprocessors = 3;
constexpr std::size_t kShuffleWords = 4;

enum class Stop { shuffle, barrier, end };

void run_thread();

struct Thread {
  Fiber fiber{run_thread};
  Stop stop = Stop::end;
  int line = 0;
  bool vote = false;  // At a barrier.
  // Both alternate between two places, because a thread gets one step ahead of the rest.
  std::uint32_t shuffles = 0;
  std::uint32_t barriers = 0;
  std::uint32_t offers[2][kShuffleWords] = {};
};

struct Multiprocessor {
  Thread threads[kThreads];
  std::uint64_t barrier[2] = {};
  std::uint64_t block_ended[2] = {};
  std::uint32_t blocks_run = 0;
  bool has_vote = false;  // At the last barrier.
};

struct Device {
  Fiber host;
  Multiprocessor multiprocessors[kMultiprocessors];
  std::minstd_rand random;
  std::uint64_t grid_started = 0;
  std::uint64_t grid_ended = 0;

  void (*kernel)(const void*) = nullptr;
  const void* args = nullptr;
  Multiprocessor* running = nullptr;
  void* shared = nullptr;
  std::size_t shared_bytes = 0;
  std::uint32_t block = 0;
  std::uint32_t thread = 0;
};

Device* device = nullptr;  // Lives as long as the program, and so do its fibers.

std::uint32_t blocks_to_interruption = 0;
std::function<void()> interruption;
std::uint64_t loads = 0;

Thread& this_thread() { return device->running->threads[device->thread]; }

void pause(Stop stop, int line) {
  Thread& thread = this_thread();
  thread.stop = stop;
  thread.line = line;
  thread.fiber.switch_to(device->host);
}

void scramble_shared_memory() {
  auto* bytes = static_cast<volatile unsigned char*>(device->shared);
  for (std::size_t i = 0; i < device->shared_bytes; ++i) bytes[i] = 0x7b;
}

void run_thread() {
  Fiber::start(device->host);
  for (;;) {
    acquire(&device->grid_started);
    // A block gets the shared memory of the one that ran here before it.
    acquire(&device->running->block_ended[device->running->blocks_run % 2]);
    device->kernel(device->args);
    release(&device->running->block_ended[(device->running->blocks_run + 1) % 2]);
    release(&device->grid_ended);
    pause(Stop::end, 0);
  }
}

bool is_at_same_place(const Thread& left, const Thread& right) {
  return left.stop == right.stop && left.line == right.line;
}

void run_warp_to_barrier(std::uint32_t warp) {
  const Thread* lanes = device->running->threads + warp * kWarpSize;
  do {
    const std::uint32_t order = device->random() % kWarpSize;
    for (std::uint32_t turn = 0; turn < kWarpSize; ++turn) {
      device->thread = warp * kWarpSize + (turn ^ order);
      device->host.switch_to(this_thread().fiber);
      if (!is_at_same_place(this_thread(), lanes[order])) fail("a warp diverged");
    }
  } while (lanes[0].stop == Stop::shuffle);
}

void run_block() {
  Thread* threads = device->running->threads;
  do {
    const std::uint32_t order = device->random() % kWarps;
    for (std::uint32_t turn = 0; turn < kWarps; ++turn) {
      run_warp_to_barrier(turn ^ order);
      if (!is_at_same_place(this_thread(), threads[order * kWarpSize])) fail("a block diverged");
    }
    bool& has_vote = device->running->has_vote = false;
    for (Thread& each : device->running->threads) has_vote |= std::exchange(each.vote, false);
  } while (threads[0].stop == Stop::barrier);
}

}  // namespace

void run_grid(std::uint32_t blocks, std::size_t shared_bytes, void (*kernel)(const void*),
              const void* args) {
  if (blocks == 0 || blocks > INT32_MAX) fail("a grid of a size that CUDA refuses");
  if (device == nullptr) device = new Device;
  std::vector<std::uint32_t> order(blocks);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, device->random);
  void* shared[kMultiprocessors];
  for (void*& each : shared) each = ::operator new(shared_bytes);

  release(&device->grid_started);
  for (std::uint32_t turn = 0; turn < blocks; ++turn) {
    Multiprocessor& running = device->multiprocessors[turn % kMultiprocessors];
    device->running = &running;
    device->kernel = kernel;
    device->args = args;
    device->shared = shared[turn % kMultiprocessors];
    device->shared_bytes = shared_bytes;
    device->block = order[turn];
    scramble_shared_memory();
    run_block();
    ++running.blocks_run;
    if (blocks_to_interruption == 0) continue;
    if (--blocks_to_interruption == 0) {
      acquire(&device->grid_ended);
      interruption();
      release(&device->grid_started);
    }
  }
  acquire(&device->grid_ended);
  for (void* each : shared) ::operator delete(each);
}

void interrupt_after(std::uint32_t blocks, std::function<void()> action) {
  blocks_to_interruption = blocks;
  interruption = std::move(action);
}

std::uint64_t vector_loads() { return loads; }
void count_vector_load() { ++loads; }

std::uint32_t thread_index() { return device->thread; }
std::uint32_t block_index() { return device->block; }
void* shared_memory() { return device->shared; }

void sync_block(int line) {
  void* barrier = &device->running->barrier[this_thread().barriers++ % 2];
  release(barrier);
  pause(Stop::barrier, line);
  acquire(barrier);
}

bool any(bool value, int line) {
  this_thread().vote = value;
  sync_block(line);
  return device->running->has_vote;
}

void shuffle(void* value, std::size_t bytes, std::uint32_t lane, int line) {
  if (lane >= kWarpSize || bytes % 4 != 0 || bytes > 4 * kShuffleWords) fail("a bad shuffle");
  using Word = volatile std::uint32_t __attribute__((may_alias));
  const std::uint32_t side = this_thread().shuffles++ % 2;
  Word* words = static_cast<Word*>(value);
  for (std::size_t i = 0; i < bytes / 4; ++i) this_thread().offers[side][i] = words[i];
  pause(Stop::shuffle, line);
  const Thread& source = device->running->threads[device->thread / kWarpSize * kWarpSize + lane];
  for (std::size_t i = 0; i < bytes / 4; ++i) words[i] = source.offers[side][i];
}

void fail(const char* problem) {
  std::fprintf(stderr, "shim: %s\n", problem);
  std::_Exit(EXIT_FAILURE);
}

}  // namespace tokendraw::shim
