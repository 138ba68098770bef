#include "cli/testing/slurm_cluster.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include <fmt/format.h>

#include "base/codec/digest.h"
#include "base/net/tcp.h"
#include "base/testing/scratch.h"
#include "base/text.h"
#include "sdk/config/home.h"

namespace dsec::cli {
namespace {

constexpr const char* kTools = DSEC_BUILD_FOLDER "/tools/usr";

Path SlurmPlugins() {
  for (const std::string& folder : ListFolder(Path(kTools) / "lib")) {
    if (Path plugins = Path(kTools) / "lib" / folder / "slurm-wlm"; exists(plugins)) return plugins;
  }
  return {};
}

std::string SlurmConfiguration(const Path& folder) {
  std::deque<Stream> taken;  // Kept open, so that no port is chosen twice.
  const auto port = [&] {
    return IpEndpoint::OfSocket(taken.emplace_back(ListenTcp({IpAddress::V4(127, 0, 0, 1)})).fd())
        .port;
  };
  const std::string host(Split(HostName(), '.').front());
  std::string text = fmt::format(R"(ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
PluginDir={plugins}
PlugStackConfig=/dev/null
MailProg=/bin/true
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
SlurmdLogFile={folder}/slurmd-%n.log
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
ReturnToService=2
)",
                                 fmt::arg("host", host), fmt::arg("port", port()),
                                 fmt::arg("folder", folder.native()),
                                 fmt::arg("plugins", SlurmPlugins().native()));
  for (int node = 1; node <= 3; ++node) {
    text += fmt::format("NodeName=n{} NodeHostname={} NodeAddr=127.0.0.1 Port={} CPUs={}\n", node,
                        host, port(), UsableCores());
  }
  return text +
         "PartitionName=main Nodes=n1,n2 Default=YES GraceTime=120\n"
         "PartitionName=burst Nodes=n3\nPartitionName=urgent Nodes=n1,n2 PriorityTier=2\n";
}

}  // namespace

std::optional<std::string> SlurmCluster::SkipReason() {
  if (geteuid() != 0) return "Slurm's daemons need root";
  if (SlurmPlugins().empty()) return "Slurm is not in the build folder; scripts/test fetches it";
  return std::nullopt;
}

// The cluster does not use a TestFolder, because Slurm's sockets need a short path and its
// configuration needs a path without spaces.
SlurmCluster::SlurmCluster()
    : folder_(std::filesystem::temp_directory_path()),
      environment_{{"PATH", fmt::format("{0}/bin:{0}/sbin:{1}", kTools, Getenv("PATH"))},
                   {"LD_LIBRARY_PATH",
                    SlurmPlugins().native() + ":" + SlurmPlugins().parent_path().native()},
                   {"SLURM_CONF", folder_.path() / "slurm.conf"}} {
  const std::string folder = folder_.path();
  WriteFile(environment_["SLURM_CONF"], SlurmConfiguration(folder));
  WriteFile(folder + "/munge.key", RandomHex(128), 0600);
  Launch({"munged", "--foreground", "--force", "--socket=" + folder + "/munge.socket",
          "--key-file=" + folder + "/munge.key", "--pid-file=" + folder + "/munge.pid",
          "--seed-file=" + folder + "/munge.seed"});
  Eventually([&] { return exists(Path(folder + "/munge.socket")); });
  // Debian's files end in -wlm, but a newer Slurm knows its daemons only by their usual names.
  for (const char* daemon : {"slurmctld", "slurmd", "slurmstepd"}) {
    create_symlink(Path(fmt::format("{}/sbin/{}-wlm", kTools, daemon)), folder_.path() / daemon);
  }
  Launch({folder + "/slurmctld", "-D"});
  for (const char* node : {"n1", "n2", "n3"}) {
    Launch({folder + "/slurmd", "-D", "-N", node, "-d", folder + "/slurmstepd"});
  }
  if (!Eventually([&] { return Shell("sinfo -h -p main,burst -t idle -o %D || true") == "3\n"; })) {
    throw Error(Code::kInternal, "Slurm does not start: " + Logs());
  }
}

SlurmCluster::~SlurmCluster() {
  BestEffort("cancel the test's Slurm jobs", [&] {
    Shell("scancel --user=root");
    Eventually([&] { return Shell("squeue -h").empty(); });
  });
}

void SlurmCluster::Launch(std::vector<std::string> argv) {
  const Fd log = Open(folder_.path() / "daemons.log", O_WRONLY | O_CREAT | O_APPEND);
  argv.front() = Path(kTools) / "sbin" / argv.front();
  daemons_.emplace_back(ProcessOptions{
      .argv = std::move(argv), .environment = environment_, .fds = {-1, log.get(), log.get()}});
}

std::string SlurmCluster::Shell(const std::string& script) const {
  std::string settings;
  for (const auto& [name, value] : environment_)
    settings += fmt::format("export {}={}\n", name, ShellQuote(value));
  return HostShell(settings + script, folder_.path());
}

std::string SlurmCluster::Logs() const { return Shell("tail -n 20 daemons.log"); }

}  // namespace dsec::cli
