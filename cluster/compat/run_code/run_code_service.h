// Runs each of a node's /run_code requests in a new sandbox. node_server.cc creates the service,
// and http_adapter.cc calls it.

#pragma once

#include <memory>

#include "base/fiber/semaphore.h"
#include "cluster/compat/run_code/code_snippet_runner.h"
#include "cluster/compat/run_code/resumable_code_runs.h"
#include "cluster/compat/run_code/run_code_settings.h"

namespace dsec::cluster::run_code {

class RunCodeService {
 public:
  // Starts a test sandbox, so that unusable options fail at startup and not in every request.
  RunCodeService(Node& node, const RunCodeOptions& options);

  // Both throw kInvalid for a malformed request, and a transient error if the client should retry.
  // ResumableCodeRuns describes `identity`.
  ReadyOrLateReply Run(const RunCodeRequest& request, const ProjectName& project,
                       const Digest& identity);
  // A gateway handles its client's retries itself, so the run is cancelled once `has_gateway_left`.
  // If this node has no capacity, it fails soon, so that the gateway can try another node.
  RunCodeReply RunForGateway(const RunCodeRequest& request, const ProjectName& project,
                             const std::function<bool()>& has_gateway_left);

  // Describes the test sandbox. The sandboxes for requests are configured the same way.
  [[nodiscard]] const SandboxInfo& trial() const { return trial_; }

 private:
  // How long a run may wait for a slot, and for capacity on the node.
  struct Deadlines {
    Deadline slot = kNever;
    Deadline room = kNever;
  };

  RunCodeReply RunInSlot(const CodeSnippetRunner& snippet, const ProjectName& project,
                         const Deadlines& deadlines, RunCodeWaitState& progress);
  std::unique_ptr<OneShotSandbox> AwaitSandbox(const Runtime& runtime, const ProjectName& project,
                                               Deadline deadline, RunCodeWaitState& progress);

  Node& node_;
  RunCodeSettings settings_;
  Digest image_;
  Runtime runtime_;
  Semaphore slots_;
  SandboxInfo trial_;
  ResumableCodeRuns pending_runs_;  // Last, since its runs use the members above.
};

}  // namespace dsec::cluster::run_code
