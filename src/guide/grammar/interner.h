// Numbers lists of plain values from 0, so that equal lists get equal numbers. It is three flat
// arrays, and so is cheap to copy and to send to another process.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

namespace tokendraw::guide {

template <class T>
  requires std::has_unique_object_representations_v<T>
class Interner {
 public:
  // `list` must not be one of this object's own.
  std::uint32_t intern(std::span<const T> list) {
    if (2 * size() >= slots_.size()) grow();
    std::uint32_t& slot = find(list);
    if (slot == kFree) slot = append(list);
    return slot;
  }

  // Gives the list the next number, even if an equal one has a number already.
  std::uint32_t append(std::span<const T> list) {
    values_.insert(values_.end(), list.begin(), list.end());
    starts_.push_back(values_.size());
    return size() - 1;
  }

  // Valid until the next list is added.
  std::span<const T> operator[](std::uint32_t id) const {
    return {values_.data() + starts_[id], values_.data() + starts_[id + 1]};
  }

  std::size_t size() const { return starts_.size() - 1; }
  std::size_t bytes() const { return values_.size() * sizeof(T) + (size() + slots_.size()) * 4; }

  static void for_each_array(auto& self, auto visit) {
    visit(self.values_);
    visit(self.starts_);
    visit(self.slots_);
  }

 private:
  static constexpr std::uint32_t kFree = UINT32_MAX;

  std::uint32_t& find(std::span<const T> list) {
    const std::string_view bytes(reinterpret_cast<const char*>(list.data()), list.size_bytes());
    for (std::size_t place = std::hash<std::string_view>{}(bytes);; ++place) {
      std::uint32_t& slot = slots_[place & (slots_.size() - 1)];
      if (slot == kFree || std::ranges::equal((*this)[slot], list)) return slot;
    }
  }

  void grow() {
    std::size_t count = 64;
    while (count < 4 * size()) count *= 2;
    slots_.assign(count, kFree);
    for (std::uint32_t id = 0; id < size(); ++id) {
      std::uint32_t& slot = find((*this)[id]);
      slot = std::min(slot, id);
    }
  }

  std::vector<T> values_;
  std::vector<std::uint32_t> starts_{0};
  std::vector<std::uint32_t> slots_;  // An open hash table of numbers.
};

template <class T>
void sort_unique(std::vector<T>& values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

}  // namespace tokendraw::guide
