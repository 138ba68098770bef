#include "backends/guest/in_vm/vm_shared_isolation.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "backends/live_view/shared_root_mounter.h"

namespace dsec::guest {

Fd VmSharedIsolation::Fork(const AssembleVmRootRequest& request) {
  constexpr int kGuests = 2;
  if (most_processes_) {
    WriteAll(most_processes_.get(), std::to_string(request.most_processes + kGuests));
  }
  Pipe pipe = MakePipe();
  if (Check(fork(), "start a second guest") != 0) {
    pipe.write.Close();
    char shared = 0;
    std::ignore = TEMP_FAILURE_RETRY(read(pipe.read.get(), &shared, 1));
    return std::move(pipe.read);
  }
  to_first_ = std::move(pipe.write);
  Check(prctl(PR_SET_CHILD_SUBREAPER, 1), "adopt orphans");
  first_mounts_ = Open("/proc/self/ns/mnt", O_RDONLY);
  root_.EnterSecondRoot(request.changes);
  return {};
}

std::vector<std::string> VmSharedIsolation::ShareFiles(const std::vector<std::string>& hidden) {
  const Fd own_mounts = Open("/proc/self/ns/mnt", O_RDONLY);
  // The pins are never released, since this copy of the machine ends with the second guest.
  const std::set<std::string> private_folders =
      backend::SharedRootMounter(first_mounts_.get())
          .Mount(own_mounts.get(), {hidden.begin(), hidden.end()});
  WriteAll(to_first_.get(), "!");
  return {private_folders.begin(), private_folders.end()};
}

}  // namespace dsec::guest
