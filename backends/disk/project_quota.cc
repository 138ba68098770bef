#include "backends/disk/project_quota.h"

#include <fcntl.h>
#include <linux/dqblk_xfs.h>
#include <linux/fs.h>
#include <linux/quota.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <random>

#include "backends/disk/disk_usage.h"
#include "base/defer.h"
#include "base/error.h"

namespace dsec::backend {
namespace {

// Far above the ids that an administrator would give out.
constexpr uint32_t kFirstProject = 0x60000000;
constexpr uint32_t kLastProject = 0x7ffffffe;

// Returns false, with errno set, on failure.
bool ControlQuota(const Path& folder, uint32_t command, uint32_t project, void* data) {
  const Fd filesystem = Open(folder, O_RDONLY | O_DIRECTORY);
  return syscall(SYS_quotactl_fd, filesystem.get(), QCMD(command, PRJQUOTA), project, data) == 0;
}

if_dqblk ReadQuota(const Path& folder, uint32_t project) {
  if_dqblk quota{};
  // XFS has no record of a project without files and limits.
  if (!ControlQuota(folder, Q_GETQUOTA, project, &quota) && errno != ENOENT) {
    throw SystemError("read a project quota");
  }
  return quota;
}

// A limit of 0 removes the quota.
void WriteQuota(const Path& folder, uint32_t project, Bytes limit) {
  if_dqblk quota{.dqb_bhardlimit = limit.count / QIF_DQBLKSIZE,
                 .dqb_ihardlimit = limit.count / kMinBytesPerFile.count,
                 .dqb_valid = QIF_LIMITS};
  if (!ControlQuota(folder, Q_SETQUOTA, project, &quota)) throw SystemError("set a project quota");
}

// The choice is random, because other nodes may share the filesystem.
uint32_t FindUnusedProject(const Path& folder) {
  for (std::random_device random;;) {
    const uint32_t project = std::uniform_int_distribution(kFirstProject, kLastProject)(random);
    const if_dqblk quota = ReadQuota(folder, project);
    if (quota.dqb_curinodes == 0 && quota.dqb_bhardlimit == 0) return project;
  }
}

void AssignProject(const Path& path, uint32_t project) {
  const Fd folder = Open(path, O_RDONLY | O_DIRECTORY);
  fsxattr attributes{};
  Check(ioctl(folder.get(), FS_IOC_FSGETXATTR, &attributes), "read the project of", path.native());
  attributes.fsx_projid = project;
  attributes.fsx_xflags |= FS_XFLAG_PROJINHERIT;
  Check(ioctl(folder.get(), FS_IOC_FSSETXATTR, &attributes), "set the project of", path.native());
}

}  // namespace

std::optional<std::string> ProjectQuota::FindObstacle(const Path& parent) {
  fs_quota_statv state{.qs_version = FS_QSTATV_VERSION1};
  if (!ControlQuota(parent, Q_XGETQSTATV, 0, &state) || (state.qs_flags & FS_QUOTA_PDQ_ENFD) == 0) {
    return "DSEC_SCRATCH is not on XFS or ext4 with the mount option prjquota";
  }
  const Path trial = parent / "quota-trial";
  MakeFolders(trial);
  const Defer remove([&] { rmdir(trial.c_str()); });
  try {
    const ProjectQuota quota({trial}, MiB(1));
    return std::nullopt;
  } catch (const Error& error) {
    return error.message();
  }
}

void ProjectQuota::Sweep(const Path& parent) {
  for (const std::string& name : ListFolder(parent)) {
    const Fd folder(open((parent / name).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (fsxattr attributes{}; ioctl(folder.get(), FS_IOC_FSGETXATTR, &attributes) == 0 &&
                              attributes.fsx_projid >= kFirstProject &&
                              name.ends_with(kUpperFolderSuffix)) {
      BestEffort("remove a project quota", [&] { WriteQuota(parent, attributes.fsx_projid, {}); });
    }
  }
}

ProjectQuota::ProjectQuota(const std::vector<Path>& folders, Bytes limit)
    : parent_(folders.at(0).parent_path()), project_(FindUnusedProject(parent_)) {
  // The folders come first, so that Sweep finds every project that has a limit.
  for (const Path& folder : folders) AssignProject(folder, project_);
  WriteQuota(parent_, project_, limit);
}

ProjectQuota::~ProjectQuota() {
  BestEffort("remove a project quota", [&] { WriteQuota(parent_, project_, {}); });
}

Bytes ProjectQuota::Used() const {
  const if_dqblk quota = ReadQuota(parent_, project_);
  return {std::max<uint64_t>(quota.dqb_curspace, quota.dqb_curinodes * kMinBytesPerFile.count)};
}

}  // namespace dsec::backend
