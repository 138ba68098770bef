// What every backend must do, through the SDK and a real node.

#include <unistd.h>

#include <csignal>
#include <random>
#include <tuple>

#include "sdk/testing/test_home.h"

namespace dsec {
namespace {

using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

std::string RandomBytes(size_t count) {
  std::mt19937 random(count);
  std::string bytes(count, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

class ConformanceTest : public HomeTest, public testing::WithParamInterface<BackendKind> {
 protected:
  void SetUp() override {
    HomeTest::SetUp();
    if (!IsSkipped()) home().ShareVmBootSnapshots();
  }

  OwnedSandbox Create(const Runtime& runtime) {
    return OwnedSandbox(client().Create({.image = ImageFor(GetParam()), .runtime = runtime}));
  }

  const Sandbox& box() {
    if (!sandbox_) sandbox_.emplace(Create({.backend = GetParam()}));
    return *sandbox_;
  }

  OwnedSandbox CreateAs(const std::string& user) {
    return Create({.backend = GetParam(), .user = user});
  }
  ExecResult Shell(const std::string& script) {
    return box().Exec({.script = script, .timeout = 1min});
  }
  ExecResult InSession(const std::string& script, Duration timeout = 1min) {
    return box().Exec({.script = script, .session = "s", .timeout = timeout});
  }
  std::string Sleepers() {
    return OutputOf(box(), "cat /proc/[0-9]*/comm 2>/dev/null | grep -c sleep");
  }

 private:
  std::optional<OwnedSandbox> sandbox_;
};

TEST_P(ConformanceTest, LargeIdsOwnFilesAndRunCommandsIfTheHostHasThem) {
  const ExecResult chown = Shell("touch /far && chown 197609:2147483647 /far");
  if (geteuid() != 0 && !chown.ok()) {
    EXPECT_THAT(FailureOf([&] { CreateAs("197609"); }), HasSubstr("ids go up to"));
    return;
  }
  const OwnedSandbox restored(
      client().Create({.image = ImageFor(GetParam()),
                       .runtime = {.backend = GetParam(), .user = "197609:1000660000"},
                       .from = box().TakeSnapshot({.holder = {"test"}}).value()}));
  EXPECT_EQ(OutputOf(restored, "echo >> /far; stat -c %u:%g /far; id -u; id -g"),
            "197609:2147483647\n197609\n1000660000\n");
}

TEST_P(ConformanceTest, RenamedFoldersSurviveCheckpointsAndSnapshots) {
  if (geteuid() != 0 || GetParam() == BackendKind::kVm) GTEST_SKIP() << "there are no redirects";
  const auto restore = [&](const Sandbox& from, SnapshotKind kind) {
    return OwnedSandbox(
        client().Create({.image = ImageFor(GetParam()),
                         .runtime = {.backend = GetParam()},
                         .from = from.TakeSnapshot({.kind = kind, .holder = {"test"}}).value()}));
  };
  const std::string list =
      "cd /usr/share; find [abc] base-files -printf '%p %y %s\\n' -type f "
      "-exec cat {} + 2>&1 | sed 's/ d .*//' | sort | cksum";
  Shell("cd /usr/share; mkdir -p a/s b/s; echo 1 | tee a/f a/g > a/s/f; echo 2 | tee b/f > b/s/f");
  const OwnedSandbox sandbox = restore(box(), SnapshotKind::kChanges);
  // Unlike mv, Perl does not fall back on copying.
  for (const std::string renames :
       {"r 'a', 'c'; unlink 'c/g'; r 'base-files', 'c/s/image'", "r 'c', 'a'; r 'b', 'c'",
        "r 'a', 'b'; r 'c', 'a'; r 'b', 'c'; r 'c/s/image', 'base-files'"}) {
    const std::string before = OutputOf(sandbox, list);
    const ExecResult result =
        sandbox.Exec({.argv = {"perl", "-e", "sub r { rename $_[0], $_[1] or die $! } " + renames},
                      .workdir = "/usr/share"});
    ASSERT_TRUE(result.ok()) << result.err.Text();
    const std::string after = OutputOf(sandbox, list);
    EXPECT_NE(after, before);
    EXPECT_EQ(OutputOf(restore(sandbox, SnapshotKind::kCheckpoint), list), after) << renames;
  }
  EXPECT_EQ(OutputOf(restore(sandbox, SnapshotKind::kChanges), list), OutputOf(sandbox, list));
}

TEST_P(ConformanceTest, LinkedSandboxesExchangeData) {
  const Runtime runtime{.backend = GetParam()};
  const std::string image = ImageFor(GetParam());
  const OwnedSandbox first(
      client().Create({.image = image, .runtime = runtime, .reserve = {runtime, runtime}}));
  const CreateRequest member{.image = image, .runtime = runtime, .group = first.id(), .link = true};
  const OwnedSandbox second(client().Create(member));
  const std::string connect = "exec 3<>/dev/tcp/127.0.0.1/" + std::to_string(kLinkPort) + "; ";
  std::ignore =
      second.Start({.command = {.argv = {"bash", "-c", connect + "read a <&3; echo $a$a >&3"}}});
  const ExecResult result =
      first.Exec({.argv = {"bash", "-c", connect + "echo ab >&3; cat <&3"}, .timeout = 1min});
  EXPECT_EQ(result.out.Text(), "abab\n");
  EXPECT_THAT(FailureOf([&] { std::ignore = client().Create(member); }), HasSubstr("link"));
}

TEST_P(ConformanceTest, OnlyLinkedContainersGetPipesToEachOther) {
  const Runtime runtime{.backend = GetParam()};
  const auto with_pipes = [](const std::string& body) -> Command {
    return {.argv = {"python3", "-c",
                     "import fcntl, os\ndef link():\n r, w = os.pipe()\n fcntl.ioctl(r, " +
                         std::to_string(kLinkPipesIoctl) + ", w)\n return r, w\n" + body},
            .timeout = 1min};
  };
  const std::string image = ImageFor(GetParam());
  const OwnedSandbox first(
      client().Create({.image = image, .runtime = runtime, .reserve = {runtime}}));
  EXPECT_THAT(first.Exec(with_pipes("link()")).err.Text(), HasSubstr("Inappropriate ioctl"));
  if (GetParam() != BackendKind::kContainer && GetParam() != BackendKind::kFnCall) return;

  const OwnedSandbox second(
      client().Create({.image = image, .runtime = runtime, .group = first.id(), .link = true}));
  const std::string flood = "for n in range(99): os.write(link()[1], b'%d' % n)";
  EXPECT_THAT(first.Exec(with_pipes(flood)).err.Text(), HasSubstr("BlockingIOError"));
  EXPECT_EQ(
      second.Exec(with_pipes("print(os.read(link()[0], 9), os.read(link()[0], 9))")).out.Text(),
      "b'0' b'1'\n");
}

TEST_P(ConformanceTest, FilesRoundTrip) {
  for (const std::string& content :
       {std::string("text\n"), std::string("naïve 文字 🙂"), std::string(), RandomBytes(1000),
        RandomBytes(MiB(8).count), RandomBytes(MiB(9).count + 1)}) {
    box().WriteFile("file", content);
    EXPECT_TRUE(box().ReadFile("file") == content) << content.size() << " bytes";
  }
}

TEST_P(ConformanceTest, FileNamesMayHaveSpacesAndAnyScript) {
  box().WriteFile("a folder/ファイル $(x).txt", "here");
  EXPECT_EQ(OutputOf(box(), "cat 'a folder/ファイル $(x).txt'"), "here");
}

TEST_P(ConformanceTest, WritingReplacesTheContentAndKeepsTheMode) {
  box().Put({.path = "tool", .data = "a long first version", .mode = 0750});
  box().WriteFile("tool", "short");
  EXPECT_EQ(OutputOf(box(), "cat tool; stat -c ' %a' tool"), "short 750\n");
}

TEST_P(ConformanceTest, PathsAreRelativeToTheWorkdirAndParentsAreCreated) {
  box().WriteFile("a/b/c", "relative");
  box().WriteFile("/new/place/d", "absolute");
  EXPECT_EQ(box().ReadFile("/workspace/a/b/c"), "relative");
  EXPECT_EQ(box().ReadFile("../new/place/d"), "absolute");
}

TEST_P(ConformanceTest, FileErrorsAreDistinct) {
  const OwnedSandbox user = CreateAs("nobody");
  user.WriteFile("mine", "12345");
  const auto reading = [&](const std::string& path) {
    return FailureOf([&] { std::ignore = user.ReadFile(path, Bytes{4}); });
  };
  const auto writing = [&](const std::string& path) {
    return FailureOf([&] { user.WriteFile(path, "x"); });
  };
  EXPECT_THAT(reading("absent"), StartsWith("not_found"));
  EXPECT_THAT(reading("/etc/shadow"), StartsWith("forbidden"));
  EXPECT_THAT(reading("/etc"), StartsWith("is_folder"));
  EXPECT_THAT(reading(std::string(300, 'n')), StartsWith("bad_name"));
  EXPECT_THAT(reading("mine"), StartsWith("too_large"));
  EXPECT_THAT(writing("/etc/passwd"), StartsWith("forbidden"));
  EXPECT_THAT(writing("/tmp"), StartsWith("is_folder"));
  EXPECT_THAT(writing({"a\0b", 3}), StartsWith("bad_name"));
  EXPECT_THAT(writing(std::string(300, 'n')), StartsWith("bad_name"));
}

TEST_P(ConformanceTest, AFifoOrADeviceDoesNotHangATransfer) {
  Shell("mkfifo pipe; ln -s /dev/zero zero");
  EXPECT_THAT(FailureOf([&] { std::ignore = box().ReadFile("pipe"); }), StartsWith("forbidden"));
  EXPECT_THAT(FailureOf([&] { box().WriteFile("pipe", "x"); }), StartsWith("forbidden"));
  EXPECT_THAT(FailureOf([&] { std::ignore = box().ReadFile("zero"); }), StartsWith("forbidden"));
}

TEST_P(ConformanceTest, OutputsStayApartAndTheExitCodeIsKept) {
  const ExecResult result = Shell("echo out; echo err >&2; exit 42");
  EXPECT_EQ(result.out.Text(), "out\n");
  EXPECT_EQ(result.err.Text(), "err\n");
  EXPECT_EQ(result.exit, Exit::kReturned);
  EXPECT_EQ(result.code, 42);
}

TEST_P(ConformanceTest, MergedOutputKeepsItsOrder) {
  for (const std::string session : {"", "s"}) {
    EXPECT_EQ(
        box()
            .Exec(
                {.script = "echo 1; echo 2 >&2; echo 3", .session = session, .merge_output = true})
            .out.Text(),
        "1\n2\n3\n");
  }
}

TEST_P(ConformanceTest, LongOutputKeepsItsHeadAndTail) {
  const Output out = box().Exec({.argv = {"seq", "1000000"}, .output_limit = Bytes{16}}).out;
  EXPECT_EQ(out.head, "1\n2\n3\n4\n");
  EXPECT_EQ(out.tail, "1000000\n");
  EXPECT_EQ(out.omitted, 6'888'896 - 16);
}

TEST_P(ConformanceTest, ATimeoutKillsEveryChildAndKeepsTheOutputSoFar) {
  Shell("sleep 1000 &");  // An earlier command's, which must survive.
  const ExecResult result = box().Exec(
      {.script = "echo begun; (setsid sleep 1000 &); sleep 1000 & sleep 1000", .timeout = 1s});
  EXPECT_EQ(result.exit, Exit::kTimedOut);
  EXPECT_EQ(result.out.Text(), "begun\n");
  EXPECT_TRUE(Eventually([&] { return Sleepers() == "1\n"; }));
}

TEST_P(ConformanceTest, AQuickDeathBySignalIsNoTimeout) {
  const ExecResult result = Shell("kill -KILL $$");
  EXPECT_EQ(result.exit, Exit::kSignaled);
  EXPECT_EQ(result.code, 137);
}

TEST_P(ConformanceTest, ACommandEndsWithItsProcessAndNotWithItsPipes) {
  EXPECT_EQ(Shell("(while :; do echo noise >&2; sleep 0.01; done) & echo started").out.Text(),
            "started\n");
  EXPECT_TRUE(Eventually([&] { return Sleepers() == "1\n"; }));
}

TEST_P(ConformanceTest, ChildrenCanBeKilledWithTheCommand) {
  box().Exec({.script = "setsid sleep 1000 & sleep 0.1", .kill_children = true});
  EXPECT_TRUE(Eventually([&] { return Sleepers() == "0\n"; }));
}

TEST_P(ConformanceTest, AProgramThatCannotRunIsAResult) {
  box().WriteFile("plain", "not executable");
  const ExecResult missing = box().Exec({.argv = {"no-such-program"}});
  EXPECT_EQ(missing.exit, Exit::kNotStarted);
  EXPECT_EQ(missing.code, 127);
  EXPECT_THAT(missing.err.Text(), HasSubstr("no-such-program"));
  EXPECT_EQ(box().Exec({.argv = {"./plain"}}).code, 126);
  EXPECT_EQ(box().Exec({.argv = {"echo", {"a\0b", 3}}}).code, 126);
}

TEST_P(ConformanceTest, VariablesComeFromTheRuntimeAndTheCommandOnly) {
  const OwnedSandbox sandbox =
      Create({.backend = GetParam(), .env = {{"A", "runtime"}, {"B", "runtime"}}});
  EXPECT_EQ(sandbox.Exec({.argv = {"env"}, .env = {{"B", "$x 'y'"}}}).out.Text(),
            "A=runtime\nB=$x 'y'\nHOME=/root\n"
            "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin\n" +
                std::string(GetParam() == BackendKind::kFnCall ? "PYTHONHASHSEED=0\n" : ""));
}

TEST_P(ConformanceTest, InputArrivesUnchanged) {
  for (const std::string& input : {std::string("text"), std::string("$(reboot) `x` ; | \\ ' \""),
                                   RandomBytes(500), RandomBytes(MiB(5).count)}) {
    EXPECT_TRUE(box().Exec({.argv = {"cat"}, .input = input, .output_limit = MiB(5)}).out.Text() ==
                input);
  }
  EXPECT_TRUE(box().Exec({.argv = {"true"}, .input = RandomBytes(MiB(1).count)}).ok());
  EXPECT_EQ(OutputOf(box(), "readlink /proc/self/fd/0"), "/dev/null\n");
}

TEST_P(ConformanceTest, InputIsARegularFile) {
  const std::string program = R"(
import mmap, os, sys
print(os.read(0, os.fstat(0).st_size), mmap.mmap(0, 0, prot=mmap.PROT_READ)[4:])
print(open('/dev/stdin').read(), sys.stdin.seekable(), sys.stdin.seek(2), sys.stdin.read())
)";
  const ExecResult result = box().Exec({.argv = {"python3", "-c", program}, .input = "1 2 3"});
  EXPECT_EQ(result.out.Text() + result.err.Text(), "b'1 2 3' b'3'\n1 2 3 True 2 2 3\n");
}

TEST_P(ConformanceTest, ALargeStackAllowsDeepRecursionInEveryThread) {
  // Python parses nested lists by recursion in C, and these need more than 8 MiB of stack.
  const std::string program = R"(
import json, sys, threading
sys.setrecursionlimit(10**7)
def recurse(): print(len(json.loads('[' * 200000 + ']' * 200000)))
recurse()
threads = [threading.Thread(target=recurse)]
threads += [threading.Thread(target=threads[0].join) for _ in range(8)]
for thread in threads: thread.start()
)";
  Command command{.argv = {"python3", "-c", program}};
  EXPECT_EQ(box().Exec(command).code, 128 + SIGSEGV);
  command.large_stack = true;
  const ExecResult result = box().Exec(command);
  EXPECT_EQ(result.out.Text() + result.err.Text(), "1\n1\n");
}

TEST_P(ConformanceTest, AVeryLongCommandRuns) {
  Command words{.argv = {"sh", "-c", "echo $#", "sh"}};
  words.argv.resize(words.argv.size() + 20, std::string(50'000, 'x'));
  EXPECT_EQ(box().Exec(words).out.Text(), "20\n");
  EXPECT_EQ(OutputOf(box(), "x=" + std::string(1'000'000, 'x') + "; echo ${#x}"), "1000000\n");
}

TEST_P(ConformanceTest, CommandsRunAsANamedUser) {
  Shell("useradd --create-home --groups audio,video tester");
  EXPECT_EQ(box()
                .Exec({.script = "id -un; id -Gn; echo $HOME >/dev/stdout", .user = "tester"})
                .out.Text(),
            "tester\ntester audio video\n/home/tester\n");
  EXPECT_EQ(box().Exec({.script = "id -u; id -gn", .user = "1234:audio"}).out.Text(),
            "1234\naudio\n");
  EXPECT_EQ(box().Exec({.script = "id -Gn", .user = "tester:video"}).out.Text(), "video\n");
  EXPECT_EQ(OutputOf(CreateAs("nobody"), "id -un; touch here && echo writable"),
            "nobody\nwritable\n");
}

TEST_P(ConformanceTest, AnUnknownUserIsNamed) {
  const ExecResult result = box().Exec({.argv = {"true"}, .user = "stranger"});
  EXPECT_EQ(result.exit, Exit::kNotStarted);
  EXPECT_THAT(result.err.Text(), HasSubstr("no user 'stranger'"));
  EXPECT_THAT(FailureOf([&] { CreateAs("stranger"); }),
              StartsWith("invalid: there is no user 'stranger'"));
}

TEST_P(ConformanceTest, TheWorkdirIsTheDefaultOrAbsoluteOrRelative) {
  Shell("mkdir sub");
  EXPECT_EQ(box().Exec({.argv = {"pwd"}}).out.Text(), "/workspace\n");
  EXPECT_EQ(box().Exec({.argv = {"pwd"}, .workdir = "/usr"}).out.Text(), "/usr\n");
  EXPECT_EQ(box().Exec({.argv = {"pwd"}, .workdir = "sub"}).out.Text(), "/workspace/sub\n");
  EXPECT_EQ(box().Exec({.argv = {"pwd"}, .workdir = "absent"}).exit, Exit::kNotStarted);
}

TEST_P(ConformanceTest, ASessionKeepsItsFolderVariablesAndJobs) {
  InSession("cd /usr; export A=1; b=2; f() { echo \"f $1\"; }; sleep 1000 &");
  EXPECT_EQ(InSession("pwd; printenv A; f $b; jobs -p | wc -l").out.Text(), "/usr\n1\nf 2\n1\n");
}

TEST_P(ConformanceTest, ASessionSurvivesWhatAScriptGetsWrong) {
  InSession("cd /usr");
  EXPECT_EQ(InSession("echo 'unclosed").code, 2);
  EXPECT_EQ(InSession("cat; cat <<END\nno end").out.Text(), "no end\n");
  EXPECT_EQ(InSession("(exit 7)").code, 7);
  EXPECT_EQ(InSession("exec 9>lock; echo() { :; }; printf() { :; }; pwd").out.Text(), "/usr\n");
}

TEST_P(ConformanceTest, ASessionThatExitsOrHangsGetsAFreshShell) {
  EXPECT_EQ(InSession("cd /usr; exit 3").code, 3);
  EXPECT_EQ(InSession("pwd; cd /usr; sleep 1000 &").out.Text(), "/workspace\n");
  EXPECT_EQ(InSession("sleep 1000 & while :; do :; done", 300ms).exit, Exit::kTimedOut);
  EXPECT_EQ(InSession("pwd").out.Text(), "/workspace\n");
  EXPECT_TRUE(Eventually([&] { return Sleepers() == "1\n"; }));
}

TEST_P(ConformanceTest, AnAttachedProcessStreamsBothWaysAndLosesNothing) {
  const int64_t process = box().Start(
      {.command = {.script = "read n; echo got $n; read m; seq $n; exit 5"}, .attach = true});
  box().Send({.process = process, .input = "1000000\n"});
  EXPECT_EQ(box().Receive({.process = process}).result.out.Text(), "got 1000000\n");
  box().Send({.process = process, .close_input = true});
  std::string rest;
  Received received;
  while (!received.ended) {
    rest += (received = box().Receive({.process = process})).result.out.Text();
  }
  EXPECT_EQ(rest.size(), 6'888'896);
  EXPECT_THAT(rest, EndsWith("\n1000000\n"));
  EXPECT_EQ(received.result.code, 5);
}

TEST_P(ConformanceTest, ABackgroundCommandCanBeSignalled) {
  const int64_t process = box().Start({.command = {.argv = {"sleep", "1000"}}});
  EXPECT_FALSE(box().Receive({.process = process, .wait = 10ms}).ended);
  box().Send({.process = process, .signal = SIGTERM});
  EXPECT_EQ(box().Receive({.process = process}).result.code, 128 + SIGTERM);
  EXPECT_THAT(FailureOf([&] { std::ignore = box().Receive({.process = process}); }),
              StartsWith("not_found"));
}

TEST_P(ConformanceTest, SandboxesDoNotSeeEachOthersFiles) {
  Shell("echo secret | tee /tmp/a /dev/shm/b /etc/c");
  EXPECT_EQ(OutputOf(CreateAs("root"), "cat /tmp/a /dev/shm/b /etc/c 2>/dev/null"), "");
}

INSTANTIATE_TEST_SUITE_P(Backends, ConformanceTest, testing::ValuesIn(AllBackends()),
                         [](const auto& each) { return std::string(NameOf(each.param)); });

}  // namespace
}  // namespace dsec
