#include "backends/fncall/member.h"

#include <sys/socket.h>

#include "backends/container/syscall_filter.h"
#include "base/digest.h"

namespace dsec::backend {

PoolFilters PoolFilters::Compile() {
  const Pass pass = std::stoull(RandomHex(16), nullptr, 16);
  return {.slot_pass = pass,
          .slot = CompileSyscallFilter(Confined::kSlot, pass),
          .interpreter = CompileSyscallFilter(Confined::kInterpreter, kInterpreterPass)};
}

PoolMember::~PoolMember() {
  if (!cgroup_) return;
  process_.reset();
  Offload([&] { cgroup_.reset(); });
}

std::vector<Fd> PoolMember::Start(ContainerHost& host, Cloner& pool, const MemberPlan& plan,
                                  const Limits& limits, std::vector<int> fds) {
  const std::vector<Fd> doors = Offload([&] {
    cgroup_ = host.cgroups().Create(limits);
    return cgroup_->OpenDoors();
  });
  auto [ours, theirs] = MakeSocketPair(SOCK_SEQPACKET);
  fds.insert(fds.begin(), theirs.get());
  for (const Fd& door : doors) fds.push_back(door.get());
  Child process = pool.Clone(Encode(plan), fds);
  process_ = std::make_unique<Cloner>(std::move(process), std::move(ours));
  theirs.Close();
  return AwaitReady(process_->socket());
}

}  // namespace dsec::backend
