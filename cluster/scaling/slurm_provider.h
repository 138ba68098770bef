// The NodeProvider that runs each node as a Slurm job, through Slurm's commands. The jobs are
// identified by their job name, so a restarted gateway finds them again.

#pragma once

#include "base/process/child_process.h"
#include "cluster/scaling/node_provider.h"
#include "cluster/scaling/slurm_node_job.h"

namespace dsec::cluster {

// Counts the work of all of Slurm's users.
struct PartitionUsage {
  int nodes = 0;
  int cpus = 0;
  int idle_cpus = 0;

  // How many more jobs to submit before the burst partition is used. Each of the `pending` jobs,
  // and each new one, counts as taking a machine.
  [[nodiscard]] int64_t CountRoom(int64_t pending) const;
};

class SlurmProvider final : public NodeProvider {
 public:
  explicit SlurmProvider(SlurmNodeJob job);

  RequestedMachine Request(NodePool pool) override;
  std::vector<RequestedMachine> List() override;
  void ReleaseIfPending(const std::string& id) override;
  void ReleaseAll() override;
  int EstimateCoresPerMachine() override;
  int64_t CountRoomInMainPool() override;
  [[nodiscard]] std::string HintForFailedNodes() const override;

 private:
  // A command that fails throws kUnsupported.
  [[nodiscard]] std::string Run(std::vector<std::string> argv, const std::string& input = "") const;
  RequestedMachine Track(const std::string& id, std::string_view partition);
  [[nodiscard]] PartitionUsage UsageOfMainPartition() const;

  std::string job_name_;
  SlurmNodeJob job_;
  Environment environment_;
  std::set<std::string> job_ids_;  // The jobs that are not yet known to have ended.
};

}  // namespace dsec::cluster
