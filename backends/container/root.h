#pragma once

#include <string>
#include <vector>

#include "backends/container/container_host.h"

namespace dsec::backend {

// Where a writable layer lies.
enum class Medium : uint8_t { kDisk, kMemory };

// The layers of one overlay, and its writable folder. Making and destroying one blocks.
class Root {
 public:
  explicit Root(Medium medium);
  Root(const Root&) = delete;
  Root& operator=(const Root&) = delete;
  ~Root();

  // Returns a mount that is attached nowhere yet.
  Fd Mount(ContainerHost& host, const Plan& plan);

  // Whether the plan's changes have anything at `path`, or in the way of it.
  [[nodiscard]] bool HasChanged(const std::string& path) const;
  // From the node's current folder.
  [[nodiscard]] std::string upper() const { return prefix_ + "-upper"; }

 private:
  [[nodiscard]] std::string work() const { return prefix_ + "-work"; }

  std::string prefix_;
  std::vector<LayerMounts::Mount> image_;
  std::vector<LayerMounts::Mount> changes_;
};

}  // namespace dsec::backend
