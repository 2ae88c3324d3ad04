// Kernels with a known fault each, to show that the shim and the sanitizers find such faults.

#include <cstdio>
#include <string_view>
#include <vector>

#include "kernels/cuda/arrival.h"

namespace tokendraw::cuda {
namespace {

struct Args {
  std::string_view fault;
  std::uint32_t* out;  // [blocks][kThreads]
  Plan plan;
};

struct Planted {
  static void run(const Args& args) {
    const std::uint32_t own = thread_index();
    shared().tiles[own] = own;
    if (args.fault == "shuffle_as_barrier") {
      shuffle(own, 0);
    } else if (args.fault != "missing_barrier" && (args.fault != "divergence" || own != 5)) {
      sync_block();
    }
    std::uint32_t* out = args.out + block_index() * kThreads;
    out[own + (args.fault == "global_overrun")] = shared().tiles[own ^ 1];

    if (args.fault == "shared_overrun")
      out[own] = reinterpret_cast<std::uint32_t*>(&shared() + 1)[0];
    if (args.fault == "misaligned_vector") load_vector(args.out + 1, out);

    bool is_last = false;
    if (args.fault == "relaxed_arrival") {
      sync_block();
      is_last = own == 0 && compare_and_swap(args.plan.arrivals[0], 0, 1) == 1;
    } else {
      is_last = arrives_last(args.plan, own_part(args.plan)) && own == 0;
    }
    if (is_last) args.out[0] = args.out[2] + args.out[kThreads + 2];
  }
};

}  // namespace
}  // namespace tokendraw::cuda

int main(int argc, char** argv) {
  using namespace tokendraw::cuda;
  std::vector<std::uint32_t> out(2 * kThreads);
  std::uint64_t arrivals = 0;
  const Args args{argc > 1 ? argv[1] : "",
                  out.data(),
                  {.tiles = 2, .tiles_per_block = 1, .blocks_per_row = 2, .arrivals = &arrivals}};
  launch<Planted>(2, args, nullptr);
  std::printf("sum %u\n", out[0]);
}
