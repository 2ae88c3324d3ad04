// A growing set of entries that is searched by key, and is cheap to copy. As in a log-structured
// merge tree, entries lie in sorted runs that never change, so the forks of a beam share them:
//
//   runs_:  [ oldest, sorted ........ ] [ sorted .... ] [ sorted ]     newest_: [ unsorted ]
//           `------------- shared with forks --------------------'              copied
#pragma once

#include <algorithm>
#include <iterator>
#include <memory>
#include <utility>
#include <vector>

namespace tokendraw::decode {

// An Entry has a member `key`, and an operator< that compares it first. Of entries that compare
// equal, a run keeps only the newest.
template <typename Entry>
class SortedRuns {
 public:
  // Call seal() before the next search, if is_due().
  void add(const Entry& entry) { newest_.push_back(entry); }
  bool is_due() const { return newest_.size() >= kMostUnsorted; }

  // Sorts the newest entries into a run. Those that it merges with are dropped if `is_stale`.
  template <typename Predicate>
  void seal(Predicate is_stale) {
    if (newest_.empty()) return;
    Run run = std::exchange(newest_, {});
    std::ranges::reverse(run);
    std::stable_sort(run.begin(), run.end());
    run.erase(std::unique(run.begin(), run.end(), [](auto& a, auto& b) { return !(a < b); }),
              run.end());
    while (!runs_.empty() && runs_.back()->size() < 2 * run.size()) {
      const Run& older = *runs_.back();
      Run merged;
      merged.reserve(run.size() + older.size());
      std::set_union(run.begin(), run.end(), older.begin(), older.end(),
                     std::back_inserter(merged));
      std::erase_if(merged, is_stale);
      run = std::move(merged);
      runs_.pop_back();
    }
    runs_.push_back(std::make_shared<const Run>(std::move(run)));
  }

  void seal() {
    seal([](const Entry&) { return false; });
  }

  template <typename Key, typename Visit>
  void for_each_with(const Key& key, Visit visit) const {
    for (const auto& run : runs_) {
      for (const Entry& entry : std::ranges::equal_range(*run, key, {}, &Entry::key)) visit(entry);
    }
    for (const Entry& entry : newest_) {
      if (entry.key == key) visit(entry);
    }
  }

 private:
  using Run = std::vector<Entry>;
  static constexpr std::size_t kMostUnsorted = 32;

  Run newest_;
  std::vector<std::shared_ptr<const Run>> runs_;
};

}  // namespace tokendraw::decode
