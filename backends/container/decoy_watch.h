#pragma once

#include <map>
#include <memory>
#include <string>

#include "backends/incident_log.h"
#include "base/fd.h"

namespace dsec::backend {

// Learns from the kernel when a decoy is opened, with one descriptor for all containers.
class DecoyWatch {
 public:
  // For as long as the result lives. `path` is within `root`, which nothing may change meanwhile.
  // A path that leads to no file is passed over.
  std::shared_ptr<void> Watch(const Fd& root, const std::string& path, IncidentLog& incidents);
  // Records what has been opened so far.
  void Collect();

 private:
  struct Decoy {
    std::string path;
    IncidentLog* incidents;
  };

  Fd events_;
  std::map<int, Decoy> decoys_;
};

}  // namespace dsec::backend
