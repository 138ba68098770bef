#include "cluster/node/sandbox/private_network.h"

#include <algorithm>
#include <span>

#include "sdk/api/network_rule.h"

namespace dsec::cluster {
namespace {

std::optional<Stream> ConnectToMember(const std::weak_ptr<SandboxAccessController>& member,
                                      uint16_t port) {
  const std::shared_ptr<SandboxAccessController> handle = member.lock();
  // A member that has ended refuses connections.
  if (!handle || !Succeeds([&] { handle->Wake(); })) return std::nullopt;
  return handle->Use([&](backend::Sandbox& sandbox) { return sandbox.ConnectTo(port); });
}

void WhileAllFrozen(std::span<const std::shared_ptr<SandboxAccessController>> handles,
                    const std::function<void()>& body) {
  if (handles.empty()) {
    body();
    return;
  }
  SandboxAccessController& first = *handles.front();
  const auto lock = first.LockExclusive();
  if (!Succeeds([&] { first.RequireAlive(); })) {
    WhileAllFrozen(handles.subspan(1), body);
    return;
  }
  first.WhileFrozen([&](backend::Sandbox& /*sandbox*/) {
    WhileAllFrozen(handles.subspan(1), body);
    return Nothing();
  });
}

}  // namespace

void PrivateNetwork::Add(const std::shared_ptr<SandboxAccessController>& handle,
                         NetworkMembership membership) {
  for (const std::string& name : membership.names) {
    if (!IsHostName(name)) {
      throw Error(Code::kInvalid, "'" + name + "' is not a host name in lower case");
    }
  }
  members_.push_back({handle, std::move(membership)});
}

backend::PeerDirectory PrivateNetwork::DirectoryFor(const SandboxAccessController* self,
                                                    std::vector<std::string> segments) {
  return [network = shared_from_this(), self, segments = std::move(segments)](
             const std::string& name) -> std::optional<backend::PeerHost> {
    for (const Member& member : network->members_) {
      const NetworkMembership& theirs = member.membership;
      if (std::ranges::count(theirs.names, name) == 0 ||
          std::ranges::find_first_of(theirs.segments, segments) == theirs.segments.end()) {
        continue;
      }
      return backend::PeerHost{.is_self = member.handle.lock().get() == self,
                               .connect = std::bind_front(ConnectToMember, member.handle)};
    }
    return std::nullopt;
  };
}

void PrivateNetwork::WakeServices() {
  // The first member is the one that the others serve. The list may grow during a wait.
  for (size_t i = 1; i < members_.size(); ++i) {
    const std::shared_ptr<SandboxAccessController> service = members_[i].handle.lock();
    try {
      if (!service) throw Error(Code::kLost, "the sandbox was stopped");
      service->Ask(guest::kRunning, {});
    } catch (const Error& error) {
      if (error.code() == Code::kLost) throw error.Within("one of its services is lost");
    }
  }
}

void PrivateNetwork::WhileOthersCannotWrite(const SandboxAccessController* self,
                                            const std::function<void()>& read) {
  const auto turn = freezing_.Take();
  WhileAllFrozen(shares_folders_ ? Others(self) : decltype(Others(self))(), read);
}

std::vector<std::shared_ptr<SandboxAccessController>> PrivateNetwork::Others(
    const SandboxAccessController* self) const {
  std::vector<std::shared_ptr<SandboxAccessController>> others;
  for (const Member& member : members_) {
    std::shared_ptr<SandboxAccessController> handle = member.handle.lock();
    if (handle && handle.get() != self) others.push_back(std::move(handle));
  }
  return others;
}

}  // namespace dsec::cluster
