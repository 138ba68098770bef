#include "sdk/testing/test_home.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include <fmt/format.h>

#include "base/text.h"

namespace dsec {
namespace {

Path BuiltProgram() { return Path(DSEC_BUILD_FOLDER) / "dsec"; }
// scripts/as-user gives an ordinary user a separate fixture store, through DSEC_FIXTURE.
Path FixtureStore() {
  const Path own = Getenv("DSEC_FIXTURE");
  return (own.empty() ? Path(DSEC_BUILD_FOLDER) / "fixture" : own) / "store";
}

ProcessOptions WithFds(ProcessOptions program, std::vector<int> fds) {
  program.fds = std::move(fds);
  return program;
}

}  // namespace

std::optional<std::string> WhyNoSandboxes() {
  if (access(FixtureStore().c_str(), W_OK) != 0) {
    return "this user has no fixture image; scripts/test builds it";
  }
  return std::nullopt;
}

DsecProcess::DsecProcess(ProcessOptions program, std::string_view input)
    : in_(SealedFile("input", input)),
      out_(MemoryFile("output")),
      err_(MemoryFile("output")),
      child_(WithFds(std::move(program), {in_.get(), out_.get(), err_.get()})) {}

DsecResult DsecProcess::Wait() {
  const std::optional<ProcessExitStatus> end = child_.WaitUntil(After(5min));
  if (!end) throw Error(Code::kInternal, "dsec hangs; its stderr: " + ErrSoFar());
  return {.code = end->status(), .out = ReadFile(PathOf(out_.get())), .err = ErrSoFar()};
}

TestHome::TestHome()
    : home_{folder_.path() / "home"},
      environment_{{"PATH", Getenv("PATH")}, {"DSEC_HOME", home_.root}} {
  for (const char* name : {"DSEC_SCRATCH", "DSEC_NODE_THREADS", "DSEC_RUNNER_THREADS"}) {
    if (std::string value = Getenv(name); !value.empty()) environment_[name] = std::move(value);
  }
  using Copy = std::filesystem::copy_options;
  MakeFolders(home_.store());
  // A store never changes a file in place, so hard links make a copy.
  for (const char* part : {"layers", "images", "names", "cache"}) {
    copy(FixtureStore() / part, home_.store() / part, Copy::recursive | Copy::create_hard_links);
  }
  Disconnect();
}

TestHome::~TestHome() {
  client_.reset();
  BestEffort("stop the test's node", [&] {
    // If the test killed its node, start another, which cleans up the first one's leftovers.
    if (!ListFolder(home_.root / "scratch").empty() && !ConnectUnix(home_.socket())) {
      Run({"doctor"});
    }
    Run({"node", "stop"});
  });
}

ProcessOptions TestHome::Dsec(const std::vector<std::string>& arguments) const {
  ProcessOptions program{.argv = {"env", "--chdir", folder_.path() / subfolder_, BuiltProgram()},
                         .environment = environment_};
  program.argv.insert(program.argv.begin(), launcher_.begin(), launcher_.end());
  program.argv.insert(program.argv.end(), arguments.begin(), arguments.end());
  return program;
}

void TestHome::ShareVmBootSnapshots() const {
  if (environment_.contains("DSEC_SCRATCH")) return;
  const Path boots = FixtureStore().parent_path() / "machines";
  MakeFolders(boots);
  MakeFolders(home_.root / "scratch");
  create_directory_symlink(boots, home_.root / "scratch/machines");
}

void TestHome::KillNode() const {
  const pid_t pid = client().Node().pid;
  const Fd node(Check(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)), "find the node"));
  Check(syscall(SYS_pidfd_send_signal, node.get(), SIGKILL, nullptr, 0), "kill the node");
  Stream(Duplicate(node.get())).AwaitReadable();
}

void TestHome::Disconnect() {
  client_.emplace(ClientOptions{.home = home_, .program = BuiltProgram()});
}

std::vector<std::string> TestHome::Leftovers(const std::string& id) const {
  // A node's cgroups and mounts have its id in their names. Its process is found by its DSEC_HOME.
  const std::string found = HostShell(
      fmt::format(
          "grep -ls -e {0} /proc/[0-9]*/cgroup /proc/self/mountinfo || true\n"
          "grep -lsFxz -e {1} /proc/[0-9]*/environ || true\n"
          "find /sys/fs/cgroup -name '*{0}*' 2>/dev/null || true\n"
          "find home/scratch home/store/tmp home/store/holds/nodes -mindepth 1 2>/dev/null || true",
          id, ShellQuote("DSEC_HOME=" + home_.root.native())),
      folder_.path());
  const std::vector<std::string_view> lines = Words(found, "\n");
  return {lines.begin(), lines.end()};
}

void HomeTest::SetUp() {
  if (const auto reason = WhyNoSandboxes()) GTEST_SKIP() << *reason;
  home_.emplace();
}

OwnedSandbox HomeTest::Create(const Runtime& runtime) {
  return OwnedSandbox(client().Create({.image = kFixtureImage, .runtime = runtime}));
}

bool HomeTest::Enforces(const std::string& limit) {
  return std::ranges::any_of(client().Node().capabilities, [&](const Capability& capability) {
    return capability.name == limit && capability.support != FeatureSupportLevel::kMissing;
  });
}

bool HomeTest::HasMemoryCgroup() {
  return std::ranges::any_of(client().Node().capabilities, [](const Capability& capability) {
    return capability.name == "memory limit" && capability.support == FeatureSupportLevel::kFull;
  });
}

std::string OutputOf(const Sandbox& sandbox, const std::string& script) {
  const ExecResult result = sandbox.Exec({.script = script, .timeout = 1min});
  return result.out.Text() + result.err.Text();
}

}  // namespace dsec
