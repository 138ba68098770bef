// Machines that have booted and been saved, for others to start from. They lie in a folder that a
// host's nodes share, and last until the host restarts or they are the least recently used of many.

#pragma once

#include <map>
#include <memory>
#include <optional>

#include "backends/vm/computer.h"

namespace dsec::backend {

struct Prototype {
  Shape shape;
  Path folder;
  Fd use;  // A shared lock, which keeps it from being removed.
};

class Prototypes {
 public:
  Prototypes(const MachineHost& host, Path folder) : host_(host), folder_(std::move(folder)) {}

  // Boots it, unless that has been done, and chooses the shape's accelerator. Throws kInternal,
  // with the end of its console, if it does not boot.
  std::shared_ptr<const Prototype> For(Shape shape, const Plan& plan);

  // Empty until a boot has shown whether KVM works here.
  [[nodiscard]] std::optional<Accelerator> KnownAccelerator() const;
  // Removes those that nobody uses, but for the `kept` newest. Blocks.
  void Trim(size_t kept);

 private:
  [[nodiscard]] Path PlaceOf(const Shape& shape, const Plan& plan) const;
  [[nodiscard]] Path VerdictFile() const;
  void BootInto(const Path& place, const Shape& shape, const Plan& plan, Duration patience);
  Accelerator TryKvm(Shape shape, const Plan& plan);
  void RequireNoRecentFailure(const Path& place);

  const MachineHost& host_;
  Path folder_;
  std::map<Path, std::pair<Deadline, Error>> failures_;
};

}  // namespace dsec::backend
