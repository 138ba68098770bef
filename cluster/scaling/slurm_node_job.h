// Builds the sbatch options and the script of a Slurm job that runs one node. SlurmProvider submits
// it.

#pragma once

#include <set>

#include "cluster/scaling/node_provider.h"

namespace dsec::cluster {

struct SlurmNodeJob : NodeLaunchOptions {
  // The arguments for sbatch.
  [[nodiscard]] std::vector<std::string> Options(const std::string& partition) const;
  [[nodiscard]] std::string Script() const;
  // The file with the output of Slurm job `id`, which shows why a node could not start.
  [[nodiscard]] Path OutputOf(const std::string& id) const {
    return logs / ("node-" + id + ".out");
  }
  // Removes the logs of ended jobs, except for the newest `kept`. Jobs in `running` keep theirs.
  void RemoveOldLogs(const std::set<std::string>& running, size_t kept) const;
};

}  // namespace dsec::cluster
