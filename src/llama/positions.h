// The positions of one sequence's tokens in libllama's cache. They are the tokens' indices, unless
// the model lays a tile out in a grid (M-RoPE). Such a tile's cells all have one position, and the
// text after it goes on from the grid's longer side:
//
//   index      0  1  2  3  4  5  6  7  8
//   token      a  ▒  ▒  ▒  ▒  ▒  ▒  b  c      a tile of 2 by 3
//   position   0  1  1  1  1  1  1  4  5
#pragma once

#include <algorithm>
#include <vector>

#include "tokendraw/image_encoder.h"

namespace tokendraw::llama {

class Positions {
 public:
  // `index` must follow all grids so far.
  void add_grid(std::size_t index, const ImageToken& first) {
    grids_.push_back({index, index + first.tile_tokens, of(index), first.grid_positions});
  }

  void cut(std::size_t length) {
    std::erase_if(grids_, [&](const Grid& grid) { return grid.begin >= length; });
  }

  std::size_t of(std::size_t index) const {
    const auto after = std::ranges::upper_bound(grids_, index, {}, &Grid::begin);
    if (after == grids_.begin()) return index;
    const Grid& grid = after[-1];
    return grid.position + (index < grid.end ? 0 : grid.positions + (index - grid.end));
  }

  // Whether the first `length` tokens have their indices as positions.
  bool are_indices(std::size_t length) const { return grids_.empty() || grids_[0].begin >= length; }

 private:
  struct Grid {
    std::size_t begin;
    std::size_t end;
    std::size_t position;
    std::size_t positions;
  };

  std::vector<Grid> grids_;
};

}  // namespace tokendraw::llama
