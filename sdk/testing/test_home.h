// Gives a test its own DSEC_HOME, with a node that runs the real dsec program. Most end-to-end
// tests use it.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/process/child_process.h"
#include "base/testing/scratch.h"
#include "sdk/client.h"

namespace dsec {

// Debian with Python, which scripts/test builds from testdata/examples/python.toml.
inline constexpr const char* kFixtureImage = "python";
// The same with git, curl, pip, pytest, g++ and node, from toolbox.toml.
inline constexpr const char* kToolboxImage = "toolbox";

inline std::vector<BackendKind> AllBackends() {
  std::vector<BackendKind> all;
  for (const std::string_view name : AllNames<BackendKind>()) {
    all.push_back(EnumNamed<BackendKind>(name).value());
  }
  return all;
}

// The fixture image for `backend`. A full VM uses the disk of testdata/examples/vm.
inline const char* ImageFor(BackendKind backend) {
  return backend == BackendKind::kVm ? "vm" : kFixtureImage;
}

// Why sandboxes cannot be tested here, if they cannot.
std::optional<std::string> WhyNoSandboxes();

struct DsecResult {
  int code = 0;
  std::string out;
  std::string err;
};

// A dsec command that is running.
class DsecProcess {
 public:
  DsecProcess(ProcessOptions program, std::string_view input);

  ChildProcess& process() { return child_; }
  [[nodiscard]] std::string ErrSoFar() const { return ReadFile(PathOf(err_.get())); }
  DsecResult Wait();

 private:
  Fd in_;
  Fd out_;
  Fd err_;
  ChildProcess child_;
};

// A temporary home whose store already has the fixture images. The destructor stops its node.
class TestHome {
 public:
  TestHome();
  TestHome(const TestHome&) = delete;
  TestHome& operator=(const TestHome&) = delete;
  ~TestHome();

  [[nodiscard]] const TestFolder& folder() const { return folder_; }
  [[nodiscard]] const Home& home() const { return home_; }
  [[nodiscard]] const Client& client() const { return *client_; }
  Environment& environment() { return environment_; }

  // A command prefix, such as nsenter, for every dsec command of this home.
  std::vector<std::string>& launcher() { return launcher_; }
  // The subfolder of folder() in which dsec commands run.
  Path& subfolder() { return subfolder_; }

  // Describes a run of dsec with these arguments, in folder().
  [[nodiscard]] ProcessOptions Dsec(const std::vector<std::string>& arguments) const;
  [[nodiscard]] DsecProcess Start(const std::vector<std::string>& arguments,
                                  std::string_view input = "") const {
    return {Dsec(arguments), input};
  }
  DsecResult Run(const std::vector<std::string>& arguments, std::string_view input = "") const {
    return Start(arguments, input).Wait();
  }

  // Lets VMs start from the boot snapshots that earlier tests saved. Call it before the node
  // starts.
  void ShareVmBootSnapshots() const;
  // Kills the node with SIGKILL, and waits until it has exited.
  void KillNode() const;
  // Closes this object's connections, so that a private node can exit.
  void Disconnect();
  // The processes, mounts, cgroups and scratch folders that the node `id` has left on the host.
  [[nodiscard]] std::vector<std::string> Leftovers(const std::string& id) const;

 private:
  TestFolder folder_;
  Home home_;
  Environment environment_;
  std::vector<std::string> launcher_;
  Path subfolder_;
  std::optional<Client> client_;
};

// Skips where sandboxes cannot run.
class HomeTest : public testing::Test {
 protected:
  void SetUp() override;

  TestHome& home() { return *home_; }
  const Client& client() { return home_->client(); }
  OwnedSandbox Create(const Runtime& runtime = {});
  // Whether the node enforces `limit`, such as "memory limit".
  bool Enforces(const std::string& limit);
  // Without one the memory limit is polled, and a short-lived program can pass it.
  bool HasMemoryCgroup();

 private:
  std::optional<TestHome> home_;
};

// Runs `script` and returns all that it printed.
std::string OutputOf(const Sandbox& sandbox, const std::string& script);

}  // namespace dsec
