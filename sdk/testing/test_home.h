// A DSEC_HOME of a test's own, served by the real dsec program.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/child.h"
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

// The fixture that suits it: for a full VM, the disk of testdata/examples/vm.
inline const char* ImageFor(BackendKind backend) {
  return backend == BackendKind::kVm ? "vm" : kFixtureImage;
}

// Why sandboxes cannot be tested here, if they cannot.
std::optional<std::string> WhyNoSandboxes();

struct Outcome {
  int code = 0;
  std::string out;
  std::string err;
};

// A dsec command that is running.
class Invocation {
 public:
  Invocation(Program program, std::string_view input);

  Child& process() { return child_; }
  [[nodiscard]] std::string ErrSoFar() const { return ReadFile(PathOf(err_.get())); }
  Outcome Wait();

 private:
  Fd in_;
  Fd out_;
  Fd err_;
  Child child_;
};

// It starts with the fixture image, and ends by stopping its node.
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

  // What its commands are run through, such as nsenter.
  std::vector<std::string>& launcher() { return launcher_; }
  // Where in folder() its commands run.
  Path& subfolder() { return subfolder_; }

  // The program with these arguments, in folder().
  [[nodiscard]] Program Dsec(const std::vector<std::string>& arguments) const;
  [[nodiscard]] Invocation Start(const std::vector<std::string>& arguments,
                                 std::string_view input = "") const {
    return {Dsec(arguments), input};
  }
  Outcome Run(const std::vector<std::string>& arguments, std::string_view input = "") const {
    return Start(arguments, input).Wait();
  }

  // Has its machines start from those that earlier tests have booted. Before its node starts.
  void ShareBoots() const;
  // With SIGKILL. Returns once it is dead.
  void KillNode() const;
  // Drops this object's connections, so that a private node may leave.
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

 private:
  std::optional<TestHome> home_;
};

// Runs `script` and returns all that it printed.
std::string OutputOf(const Sandbox& sandbox, const std::string& script);

}  // namespace dsec
