#include "server/service/memory_budget.h"

#include <algorithm>

#include "server/service/api_error.h"

namespace tokendraw::server {

Reservation ByteBudget::count(std::size_t bytes) const {
  if (bytes == 0) return {};
  *total_ += bytes;
  return {total_, bytes};
}

std::optional<Reservation> ByteBudget::try_reserve(std::size_t bytes) const {
  if (bytes == 0) return Reservation();
  std::size_t before = *total_;
  do {
    if (before > 0 && before + bytes > limit_) return std::nullopt;
  } while (!total_->compare_exchange_weak(before, before + bytes));
  return Reservation(total_, bytes);
}

Reservation ByteBudget::reserve(std::size_t bytes) const {
  if (std::optional<Reservation> reservation = try_reserve(bytes)) return std::move(*reservation);
  throw ApiError(503, std::string("the server is holding too many ") + what_);
}

BodyReservation MemoryBudget::reserve_body(std::size_t bytes) const {
  if (bytes <= kSmallBodyBytes) return {};
  const std::size_t ordinary = std::min(bytes, limits.max_body_bytes);
  Reservation request = requests.reserve(ordinary);
  return {std::move(request), uploads.reserve(bytes - ordinary)};
}

}  // namespace tokendraw::server
