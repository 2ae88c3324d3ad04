#include "server/service/named_groups.h"

namespace tokendraw::server {

std::shared_ptr<RequestGroup> NamedGroups::add(const std::string& name, const void* owner,
                                               std::shared_ptr<RequestGroup> group) {
  RequestGroup* const pointer = group.get();
  std::unique_lock lock(mutex_);
  const auto entry = groups_.emplace(name, std::pair(owner, std::move(group)));
  lock.unlock();
  return {pointer, [this, entry](RequestGroup*) {
            const std::lock_guard erasing(mutex_);
            groups_.erase(entry);
          }};
}

void NamedGroups::cancel(const std::string& name, const void* owner) {
  const std::lock_guard lock(mutex_);
  for (auto [entry, end] = groups_.equal_range(name); entry != end; ++entry) {
    if (!owner || entry->second.first == owner) entry->second.second->cancel();
  }
}

}  // namespace tokendraw::server
