#include "server/service/api_error.h"

#include <spdlog/spdlog.h>

#include "tokendraw/engine.h"

namespace tokendraw::server {

ApiError ApiError::from_current_exception() {
  try {
    throw;
  } catch (const ApiError& error) {
    return error;
  } catch (const InvalidRequest& error) {
    return ApiError(error);
  } catch (const Overloaded& error) {
    return {429, error.what()};
  } catch (const std::exception& error) {
    // The message may quote the request, so only its sender sees it.
    spdlog::error("a request failed with an unexpected {}", typeid(error).name());
    return {500, error.what()};
  }
}

ApiError ApiError::with_aliases(const FieldAliases& aliases) const {
  for (const auto& [ours, theirs] : aliases) {
    if (field_ != ours) continue;
    ApiError renamed(status_, problem_, std::string(theirs));
    renamed.exceeds_context_ = exceeds_context_;
    return renamed;
  }
  return *this;
}

}  // namespace tokendraw::server
