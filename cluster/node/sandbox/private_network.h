// A sandbox and its services, which find each other by name (sdk/api/services.h). Each member's
// HostedSandbox holds it, and so does a sandbox that shares a member's files.

#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "backends/network/peer_directory.h"
#include "cluster/node/sandbox/sandbox_access_controller.h"

namespace dsec::cluster {

class PrivateNetwork : public std::enable_shared_from_this<PrivateNetwork> {
 public:
  // Throws kInvalid for a bad host name.
  void Add(const std::shared_ptr<SandboxAccessController>& handle, NetworkMembership membership);

  // What a sandbox in `segments` sees. `self` is that sandbox, or the member whose network
  // namespace it shares.
  backend::PeerDirectory DirectoryFor(const SandboxAccessController* self,
                                      std::vector<std::string> segments);

  // Resumes the paused services. Throws kLost if one is lost, since a result that depended on it
  // cannot be trusted. A service that has crashed may be the agent's doing, and is skipped.
  void WakeServices();

  // Members that share a folder can change each other's files.
  void NoteSharedFolder() { shares_folders_ = true; }
  // Runs `read` while no other member can change the files of `self`.
  void WhileOthersCannotWrite(const SandboxAccessController* self,
                              const std::function<void()>& read);

 private:
  struct Member {
    std::weak_ptr<SandboxAccessController> handle;
    NetworkMembership membership;
  };

  [[nodiscard]] std::vector<std::shared_ptr<SandboxAccessController>> Others(
      const SandboxAccessController* self) const;

  std::vector<Member> members_;
  bool shares_folders_ = false;
  Semaphore freezing_;  // Two members that froze each other at once would deadlock.
};

}  // namespace dsec::cluster
