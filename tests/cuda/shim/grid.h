#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

// Runs a CUDA grid on one host thread, with a fiber for each of a block's threads. Blocks, warps
// and lanes take their turns in a shuffled order, and shared memory starts as garbage.
//
// ThreadSanitizer is told only of the order that CUDA promises: that of launches, barriers and
// atomics. A shuffle gives none. It tells apart any three blocks that run in a row.
namespace tokendraw::shim {

void run_grid(std::uint32_t blocks, std::size_t shared_bytes, void (*kernel)(const void*),
              const void* args);

// Runs `action` once, when `blocks` more blocks have ended. It may change memory, or run a grid.
void interrupt_after(std::uint32_t blocks, std::function<void()> action);

// The loads of 16 bytes since the program began.
std::uint64_t vector_loads();
void count_vector_load();

std::uint32_t thread_index();
std::uint32_t block_index();
void* shared_memory();

// The program ends unless the whole block, or the whole warp, gets to the same `line`.
void sync_block(int line = __builtin_LINE());
bool any(bool value, int line = __builtin_LINE());
void shuffle(void* value, std::size_t bytes, std::uint32_t lane, int line);

[[noreturn]] void fail(const char* problem);

}  // namespace tokendraw::shim
