// The commands for images and single sandboxes.

#include <fcntl.h>
#include <sys/ioctl.h>

#include <cstdlib>

#include "cli/testing/job_fixture.h"

namespace dsec::cli {
namespace {

using testing::HasSubstr;

class SandboxCommandTest : public JobTest {
 protected:
  std::string CreateByCommand() {
    return std::string(Trim(home().Run({"sandbox", "create", kFixtureImage}).out));
  }
  std::string Shell(const std::string& script) { return HostShell(script, home().folder().path()); }
};

// A dsec command on a terminal, as a person would have it.
class Screen {
 public:
  explicit Screen(ProcessOptions program) : master_(Open("/dev/ptmx", O_RDWR | O_NOCTTY)) {
    unlockpt(master_.fd());
    Resize(24, 100);
    const Fd peer(ioctl(master_.fd(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
    program.argv.insert(program.argv.begin(), {"setsid", "--ctty", "--wait"});
    program.fds = {peer.get(), peer.get(), peer.get()};
    child_.emplace(program);
  }

  void Type(std::string_view keys) { WriteAll(master_.fd(), keys); }

  void Resize(uint16_t rows, uint16_t columns) {
    const winsize size{.ws_row = rows, .ws_col = columns};
    ioctl(master_.fd(), TIOCSWINSZ, &size);
  }

  // Waits for `text` to appear, and forgets all up to it.
  testing::AssertionResult Shows(std::string_view text, Duration patience = 30s) {
    const Deadline deadline = After(patience);
    for (std::array<char, 4096> buffer{}; seen_.find(text) == std::string::npos;) {
      if (!Succeeds([&] { seen_.append(buffer.data(), master_.Read(buffer, deadline)); })) {
        return testing::AssertionFailure() << seen_;
      }
    }
    seen_.erase(0, seen_.find(text) + text.size());
    return testing::AssertionSuccess();
  }

  int Wait() { return child_->Wait().status(); }

 private:
  Stream master_;
  std::optional<ChildProcess> child_;
  std::string seen_;
};

TEST_F(SandboxCommandTest, ShellPassesOnInputOutputAndTheExitCode) {
  const std::string bytes{"\0\xff\x1b", 3};
  const DsecResult outcome = home().Run({"shell", kFixtureImage, "--set", "runtime.env.A=set", "--",
                                         "sh", "-c", "cat; echo $A $1 >&2; exit 9", "-", "--set"},
                                        bytes);
  EXPECT_EQ(outcome.code, 9);
  EXPECT_EQ(outcome.out, bytes);
  EXPECT_EQ(outcome.err, "set --set\n");
  EXPECT_EQ(home().Run({"shell", kFixtureImage, "--", "absent"}).code, 127);
  EXPECT_THAT(home().Run({"shell", "pyhton"}).err, HasSubstr("did you mean 'python'?"));
  EXPECT_THAT(client().List(), testing::IsEmpty());
}

TEST_F(SandboxCommandTest, AVariantOfASpecDoesNotTakeItsName) {
  home().folder().Write("env.toml", "name = 'plain'\nbase.spec = '" DSEC_SOURCE_FOLDER
                                    "/testdata/examples/python.toml'");
  EXPECT_EQ(home().Run({"build", "env.toml"}).code, 0);
  EXPECT_EQ(
      home()
          .Run({"shell", "env.toml", "--set", "runtime.env.KEY=secret", "--", "printenv", "KEY"})
          .out,
      "secret\n");
  EXPECT_EQ(home().Run({"shell", "plain", "--", "printenv", "KEY"}).code, 1);
}

TEST_F(SandboxCommandTest, ShellOnATerminalHasItsSizeCtrlCAndJobControl) {
  Screen screen(home().Dsec({"shell", kFixtureImage}));
  ASSERT_TRUE(screen.Shows("root@sandbox"));
  screen.Type("stty size\n");
  ASSERT_TRUE(screen.Shows("24 100"));
  screen.Resize(40, 120);
  screen.Type("until stty size | grep ^40; do :; done\n");
  ASSERT_TRUE(screen.Shows("40 120"));
  screen.Type("sh -c 'echo run$((1+1)); exec sleep 1000'\n");
  ASSERT_TRUE(screen.Shows("run2"));
  screen.Type("\x1a");
  ASSERT_TRUE(screen.Shows("Stopped"));
  screen.Type("kill -9 %1; wait; sh -c 'echo run$((1+2)); exec sleep 1000'\n");
  ASSERT_TRUE(screen.Shows("run3"));
  screen.Type("\x03");
  ASSERT_TRUE(screen.Shows("root@sandbox"));
  screen.Type("exit $?\n");
  EXPECT_EQ(screen.Wait(), 130);
}

TEST_F(SandboxCommandTest, ATerminalGetsALiveBarAndALogGetsPlainLines) {
  WriteTasks(2);
  WriteManifest("[agent]\nkind = 'nop'\n[verify]\nrun = 'sleep $(({{id}} * 3))'");
  DsecProcess logged = StartRun();
  Screen screen(home().Dsec({"run", "eval.toml"}));
  EXPECT_TRUE(screen.Shows("\r[============            ] 1/2  1 passed, 0 failed"));
  EXPECT_TRUE(screen.Shows("s left"));
  EXPECT_EQ(screen.Wait(), 0);
  const std::string log = logged.Wait().err;
  EXPECT_THAT(log, testing::ContainsRegex("\n[01]/2  [01] passed, 0 failed"));
  EXPECT_EQ(log.find_first_of("\r\x1b"), std::string::npos);
}

TEST_F(SandboxCommandTest, ASandboxLivesFromCreateToStop) {
  const std::string id = CreateByCommand();
  EXPECT_EQ(home()
                .Run({"sandbox", "exec", id.substr(0, 12), "-e", "A=[x]", "-w", "/tmp", "--", "sh",
                      "-c", "echo $A | tee f"})
                .out,
            "[x]\n");
  EXPECT_EQ(home().Run({"sandbox", "exec", id, "--timeout", "50ms", "--", "sleep", "60"}).code,
            124);
  EXPECT_EQ(home().Run({"sandbox", "diff", id}).out, "A /tmp/f\n");
  const std::string process(Trim(
      home().Run({"sandbox", "exec", id, "--detach", "--", "sh", "-c", "echo later; exit 6"}).out));
  EXPECT_THAT(home().Run({"sandbox", "wait", id, process}), testing::FieldsAre(6, "later\n", ""));
  EXPECT_TRUE(Dsec({"sandbox", "pause", id, "--json"}).contains("released"));
  EXPECT_EQ(Dsec({"sandbox", "ls", "--json"})[0]["state"], "paused");
  EXPECT_EQ(Dsec({"sandbox", "resume", id, "--json"})["state"], "running");
  EXPECT_EQ(Dsec({"sandbox", "fork", id, "-n", "2", "--json"}).size(), 2);
  Dsec({"sandbox", "pack", id, "mine:1", "--json"});
  EXPECT_THAT(Dsec({"images", "--json"}).get<std::vector<Json>>(),
              testing::Contains(HasMembers(R"({"name": "mine", "version": "1"})")));
  EXPECT_EQ(home().Run({"sandbox", "stop", id}).code, 0);
  EXPECT_EQ(home().Run({"sandbox", "exec", id, "--", "true"}).code, 2);
}

TEST_F(SandboxCommandTest, FoldersAreCopiedInAndOutWhole) {
  const std::string id = CreateByCommand();
  Shell(
      "mkdir -p 'my dir/sub/empty'; cd my*; head -c 9M /dev/urandom > sub/big; : > none; echo x > "
      "run; chmod 755 run; ln -s sub/big link");
  EXPECT_EQ(home().Run({"sandbox", "cp", "my dir", id + ":"}).code, 0);
  EXPECT_EQ(home().Run({"sandbox", "cp", id + ":my dir", "back"}).code, 0);
  EXPECT_EQ(Shell("diff -r --no-dereference my* back; stat -c %a back/run"), "755\n");
  EXPECT_EQ(home().Run({"sandbox", "cp", id + ":absent", "."}).code, 2);
}

TEST_F(SandboxCommandTest, CopyingOutNeverWritesThroughALinkOrKeepsSetuid) {
  const std::string id = CreateByCommand();
  const Sandbox sandbox = client().Attach({id});
  Shell("mkdir out safe; echo whole > safe/f");
  sandbox.Exec({.script = "mkdir d; ln -s ../../safe d/folder; ln -s ../../safe/f d/file"});
  EXPECT_EQ(home().Run({"sandbox", "cp", id + ":d", "out"}).code, 0);
  sandbox.Exec(
      {.script = "rm d/*; mkdir d/folder; echo x | tee d/folder/f d/file; chmod 4755 d/file"});
  EXPECT_EQ(home().Run({"sandbox", "cp", id + ":d/file", "out/d"}).code, 0);
  EXPECT_EQ(home().Run({"sandbox", "cp", id + ":d", "out"}).code, 2);
  EXPECT_EQ(Shell("cat safe/f; stat -c %a out/d/file"), "whole\n755\n");
}

TEST_F(SandboxCommandTest, DoctorSaysWhatIsEnforced) {
  const Json diagnosis = Dsec({"doctor", "--json"});
  EXPECT_EQ(diagnosis["ok"], true);
  EXPECT_THAT(diagnosis["checks"].get<std::vector<Json>>(),
              testing::Contains(HasMembers(R"({"name": "disk limit"})")));
  EXPECT_THAT(Create().info().warnings,
              testing::Each(testing::Field(&Capability::name, testing::Ne("disk limit"))));
}

TEST_F(SandboxCommandTest, BadUsageExitsWithTwo) {
  EXPECT_THAT(home().Run({"reslts"}),
              testing::FieldsAre(
                  2, "", "error: unknown command 'reslts'\nhint: did you mean 'results'?\n"));
  for (const auto& arguments : std::vector<std::vector<std::string>>{
           {}, {"run"}, {"sandbox"}, {"status"}, {"jobs", "--nope"}}) {
    EXPECT_EQ(home().Run(arguments).code, 2);
  }
  EXPECT_THAT(home().Run({"run", "--help"}), testing::FieldsAre(0, HasSubstr("Example:"), ""));
}

}  // namespace
}  // namespace dsec::cli
