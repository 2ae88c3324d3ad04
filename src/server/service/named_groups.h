// The request groups that a later call may cancel by name, as Triton's `stop` does.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "server/service/request_group.h"

namespace tokendraw::server {

// Every method is thread-safe.
class NamedGroups {
 public:
  // The group keeps its name for as long as the pointer returned lives.
  std::shared_ptr<RequestGroup> add(const std::string& name, const void* owner,
                                    std::shared_ptr<RequestGroup> group);

  // Cancels the groups of that name: the owner's, or with a null owner all of them.
  void cancel(const std::string& name, const void* owner);

 private:
  std::mutex mutex_;
  std::multimap<std::string, std::pair<const void*, std::shared_ptr<RequestGroup>>> groups_;
};

}  // namespace tokendraw::server
