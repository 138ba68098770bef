#pragma once

#include <vector>

#include "sdk/incident.h"

namespace dsec::backend {

// One sandbox's incidents. A repeat only adds to a count, and no kind can crowd out another.
class IncidentLog {
 public:
  void Record(Incident incident);
  // Those first seen since the last call.
  std::vector<Incident> TakeNew();

  [[nodiscard]] const std::vector<Incident>& all() const { return incidents_; }

 private:
  std::vector<Incident> incidents_;
  size_t taken_ = 0;
};

}  // namespace dsec::backend
