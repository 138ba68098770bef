#include "backends/fncall/pool_process.h"

#include <sys/socket.h>

#include "backends/seccomp/syscall_filter.h"
#include "base/codec/digest.h"

namespace dsec::backend {

PoolFilters PoolFilters::Compile() {
  const FilterBypassToken bypass_token = std::stoull(RandomHex(16), nullptr, 16);
  return {.slot_bypass_token = bypass_token,
          .slot = CompileSyscallFilter(SyscallFilterProfile::kSlot, bypass_token),
          .interpreter =
              CompileSyscallFilter(SyscallFilterProfile::kInterpreter, kInterpreterBypassToken)};
}

PoolProcess::~PoolProcess() {
  if (!cgroup_) return;
  process_.reset();
  Offload([&] { cgroup_.reset(); });
}

std::vector<Fd> PoolProcess::Start(ContainerHost& host, CloneClient& pool,
                                   const PoolMemberPlan& plan, const ResourceLimits& limits,
                                   std::vector<int> fds) {
  const std::vector<Fd> join_files = Offload([&] {
    cgroup_ = host.cgroups().Create(limits);
    return cgroup_->OpenJoinFiles();
  });
  auto [ours, theirs] = MakeSocketPair(SOCK_SEQPACKET);
  fds.insert(fds.begin(), theirs.get());
  for (const Fd& join_file : join_files) fds.push_back(join_file.get());
  ChildProcess process = pool.Clone(Encode(plan), fds);
  process_ = std::make_unique<CloneClient>(std::move(process), std::move(ours));
  theirs.Close();
  return AwaitReady(process_->socket());
}

}  // namespace dsec::backend
