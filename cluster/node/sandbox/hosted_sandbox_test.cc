// Pausing, saving and copying a sandbox's state.

#include <random>

#include <fmt/format.h>

#include "base/text.h"
#include "envspec/store/image_store.h"
#include "sdk/testing/test_home.h"

namespace dsec::cluster {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

class SandboxStateTest : public HomeTest {
 protected:
  static std::optional<Snapshot> Checkpoint(const Sandbox& sandbox) {
    return sandbox.TakeSnapshot({.kind = SnapshotKind::kCheckpoint, .holder = {"test"}});
  }

  OwnedSandbox Restore(const Snapshot& from, const PathFilter& filter = {}) {
    return OwnedSandbox(client().Create({.image = kFixtureImage, .from = from, .filter = filter}));
  }

  static std::string Type(const Sandbox& sandbox, const std::string& script) {
    const ExecResult result = sandbox.Exec({.script = script, .session = "s", .timeout = 1min});
    return result.out.Text() + result.err.Text();
  }
};

TEST_F(SandboxStateTest, APausedSandboxStandsStillUntilAnyRequestWakesIt) {
  const OwnedSandbox sandbox = Create();
  sandbox.Exec({.script = "while :; do echo >> ticks; sleep 0.01; done &"});
  ASSERT_TRUE(Eventually([&] { return sandbox.Exec({.script = "test -e ticks"}).ok(); }));
  const Path ticks =
      Trim(HostShell("realpath scratch/*/*-upper/workspace/ticks", home().home().root));
  sandbox.Pause();
  const uintmax_t paused = file_size(ticks);
  SleepFor(200ms);
  EXPECT_EQ(file_size(ticks), paused);
  EXPECT_EQ(client().Attach(sandbox.id()).info().state, SandboxState::kPaused);
  EXPECT_EQ(OutputOf(sandbox, "echo awake"), "awake\n");
  EXPECT_TRUE(Eventually([&] { return file_size(ticks) > paused; }));
}

TEST_F(SandboxStateTest, PausingGivesBackCachedFiles) {
  if (!HasMemoryCgroup()) GTEST_SKIP() << "there is no memory cgroup to divide";
  const OwnedSandbox sandbox = Create();
  sandbox.Exec({.script = "cat /usr/bin/* > /dev/null"});
  EXPECT_GT(sandbox.Pause().released, MiB(10));
}

TEST_F(SandboxStateTest, PausingSwapsOutItsOwnPages) {
  if (!HasMemoryCgroup() || Words(ReadFile("/proc/swaps"), "\n").size() < 2) {
    GTEST_SKIP() << "it takes swap and a memory cgroup; scripts/in-vm has them";
  }
  const OwnedSandbox sandbox = Create();
  const int64_t holder = sandbox.Start(
      {.command = {.argv = {"python3", "-uc", "kept = b'x' * 10**8 + b'y'; print(); input()"}},
       .attach = true});
  ASSERT_EQ(sandbox.Receive({.process = holder, .wait = 1min}).result.out.Text(), "\n");
  EXPECT_GT(sandbox.Pause().released, MiB(64));
}

TEST_F(SandboxStateTest, TimeSpentPausedCountsAgainstNoTimeout) {
  const OwnedSandbox sandbox = Create();
  const int64_t process =
      sandbox.Start({.command = {.script = "read line", .timeout = 1s}, .attach = true});
  sandbox.Pause();
  SleepFor(1500ms);
  sandbox.Send({.process = process, .input = "go\n"});
  EXPECT_TRUE(sandbox.Receive({.process = process}).result.ok());
}

TEST_F(SandboxStateTest, ADiffListsWhatDiffersFromTheImage) {
  const OwnedSandbox sandbox = Create();
  EXPECT_THAT(sandbox.Diff(), IsEmpty());
  sandbox.Exec({.script = "echo >> /etc/passwd; rm -r /etc/apt; touch new /var/gone; rm /var/gone; "
                          "chmod 700 /opt"});
  EXPECT_THAT(sandbox.Diff(), ElementsAre(Change{"/etc/apt", ChangeKind::kDeleted},
                                          Change{"/etc/passwd", ChangeKind::kModified},
                                          Change{"/opt", ChangeKind::kModified},
                                          Change{"/workspace", ChangeKind::kAdded},
                                          Change{"/workspace/new", ChangeKind::kAdded}));
}

TEST_F(SandboxStateTest, CheckpointsAreIncrementalSkippedWhenIdleAndMergedWhenDeep) {
  const OwnedSandbox sandbox = Create();
  Type(sandbox, "head -c 4M /dev/urandom > large");
  EXPECT_THAT(Checkpoint(sandbox)->changes, SizeIs(1));
  Type(sandbox, "cat large > /dev/null");
  EXPECT_THAT(Checkpoint(sandbox)->changes, SizeIs(1));
  Type(sandbox, "echo 0 > log");
  EXPECT_LT(envspec::ImageStore(home().home()).layers().Size(Checkpoint(sandbox)->changes.at(1)),
            KiB(64));
  for (int i = 1; i < 40; ++i) {
    Type(sandbox, fmt::format("echo {} >> log", i));
    EXPECT_LE(Checkpoint(sandbox)->changes.size(), 12);
  }
  EXPECT_EQ(OutputOf(Restore(*Checkpoint(sandbox)), "seq 0 39 | diff - log; wc -c < large"),
            "4194304\n");
}

TEST_F(SandboxStateTest, NoCheckpointIsTakenWhileABackgroundProcessLives) {
  const OwnedSandbox sandbox = Create();
  Type(sandbox, "sleep 1000 &");
  EXPECT_FALSE(Checkpoint(sandbox));
  EXPECT_THAT(sandbox.Running(), SizeIs(1));
  Type(sandbox, "kill %1; wait");
  EXPECT_TRUE(Checkpoint(sandbox));
}

TEST_F(SandboxStateTest, NoCheckpointIsTakenOfStateThatItCouldNotHold) {
  for (const std::string script : {"touch /dev/shm/x", "exec 3>file", "exec {fd}<.", "exec >log"}) {
    const OwnedSandbox sandbox = Create();
    Type(sandbox, script);
    EXPECT_FALSE(Checkpoint(sandbox)) << script;
  }
}

TEST_F(SandboxStateTest, ACheckpointBringsBackTheShell) {
  for (const std::string preparation : {"", "rm /bin/bash"}) {
    const OwnedSandbox sandbox = Create({.env = {{"GONE", "1"}}});
    sandbox.Exec({.script = preparation});
    Type(sandbox,
         "cd /usr; cd /etc; export A='two\nlines'; b=\"it's\"; unset GONE; umask 077; IFS=:; set "
         "-u");
    const std::string look =
        R"(pwd; echo "$OLDPWD" "$b" "${GONE-unset}" "$IFS"; printenv A b; umask; (echo $nothing) 2>/dev/null || echo strict)";
    const Snapshot snapshot = *Checkpoint(sandbox);
    const OwnedSandbox restored(client().Create(
        {.image = kFixtureImage, .runtime = {.env = {{"GONE", "1"}}}, .from = snapshot}));
    EXPECT_EQ(Type(Restore(*Checkpoint(restored)), look),
              "/etc\n/usr it's unset :\ntwo\nlines\n0077\nstrict\n");
    EXPECT_EQ(Type(restored, look), Type(sandbox, look));
  }
}

TEST_F(SandboxStateTest, ACheckpointBringsBackWhatElseBashKeeps) {
  const OwnedSandbox sandbox = Create();
  Type(sandbox,
       "shopt -s extglob; declare -A map=([k]=v); pushd /usr; pushd /etc; ulimit -n 99; trap 'echo "
       "bye' EXIT");
  Type(sandbox, "f() { case $1 in +(a)) echo ${map[k]};; esac; }");
  EXPECT_EQ(Type(Restore(*Checkpoint(sandbox)), "f aaa; dirs; ulimit -Hn; exit"),
            "v\n/etc /usr /workspace\n99\nbye\n");
}

// The kernel is the reference: after any changes, a restored sandbox has the same files as the live
// one.
TEST_F(SandboxStateTest, RandomChangesSurviveCheckpointsAndRestores) {
  const std::vector<std::string> paths = {
      "a", "a/b", "a/b/c", "apt", "apt/apt.conf.d", "apt/sources.list", "apt/a", "skel"};
  const std::vector<std::string> actions = {
      "rm -rf {0}",    "mkdir -p {0}",    "echo {2} > {0}",        "mv -T {0} {1}",
      "ln -s {1} {0}", "chmod 75{3} {0}", "rm -rf {0}; mkdir {0}", "cp -a {0} {1}"};
  const std::string look =
      "cd /etc; find . -printf '%p %y %m %l\\n' -type f -exec cksum {} \\; | sort";
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  auto sandbox = std::make_unique<OwnedSandbox>(Create());
  std::string history;
  for (int round = 0; round < 60; ++round) {
    for (int i = 0; i < 3; ++i) {
      const auto pick = [&](const auto& from) { return from[random() % from.size()]; };
      const std::array<std::string, 3> picked = {pick(actions), pick(paths), pick(paths)};
      const std::string action =
          fmt::format(fmt::runtime(picked[0]), picked[1], picked[2], round, round % 8);
      history += action + "\n";
      sandbox->Exec({.script = action, .workdir = "/etc"});
    }
    const std::string live = OutputOf(*sandbox, look);
    auto restored = std::make_unique<OwnedSandbox>(Restore(*Checkpoint(*sandbox)));
    ASSERT_EQ(OutputOf(*restored, look), live) << history;
    ASSERT_EQ(OutputOf(Restore(*sandbox->TakeSnapshot({.holder = {"test"}})), look), live)
        << history;
    if (round % 17 == 16) sandbox = std::move(restored);
  }
}

TEST_F(SandboxStateTest, ABaselineIsNoLongerAChangeAndNoFilterTouchesIt) {
  const OwnedSandbox sandbox = Create();
  sandbox.Exec({.script = "echo given | tee /given edited removed"});
  ASSERT_TRUE(sandbox.TakeSnapshot({.kind = SnapshotKind::kBaseline, .holder = {"test"}}));
  sandbox.Exec({.script = "echo mine | tee /given edited; rm removed"});
  EXPECT_THAT(sandbox.Diff(), ElementsAre(Change{"/given", ChangeKind::kModified},
                                          Change{"/workspace/edited", ChangeKind::kModified},
                                          Change{"/workspace/removed", ChangeKind::kDeleted}));
  EXPECT_EQ(OutputOf(Restore(*sandbox.TakeSnapshot({.holder = {"test"}}), {.keep = {"."}}),
                     "cat /given *"),
            "given\nmine\n");
}

TEST_F(SandboxStateTest, APackedImageHasTheChangesButNoHistoryOrTemporaryFiles) {
  const OwnedSandbox sandbox = Create({.env = {{"KEPT", "yes"}}});
  sandbox.Exec({.script = "touch made a.log /tmp/t /var/tmp/t ~/.bash_history; rm /usr/bin/perl"});
  sandbox.Pack({.name = "packed:1", .exclude = {"*.log"}});
  EXPECT_EQ(
      OutputOf(OwnedSandbox(client().Create({.image = "packed:1"})),
               "echo $KEPT; ls -d * /tmp/t /var/tmp/t ~/.bash_history /usr/bin/perl 2>/dev/null"),
      "yes\nmade\n");
}

TEST_F(SandboxStateTest, ForksStartAlikeGoTheirOwnWaysAndLeaveNoLayer) {
  const size_t layers = ListFolder(home().home().store() / "layers").size();
  std::vector<Sandbox> forks;
  {
    const OwnedSandbox parent = Create();
    Type(parent, "mkdir sub; cd sub; echo parent > log; sleep 1000 &");
    forks = parent.Fork(3);
  }
  ASSERT_THAT(forks, SizeIs(3));
  for (const Sandbox& fork : forks) {
    EXPECT_EQ(Type(fork, "echo child >> log; cat log"), "parent\nchild\n");
  }
  EXPECT_THAT(forks[0].Diff(), testing::Contains(Change{"/workspace/sub/log", ChangeKind::kAdded}));
  for (const Sandbox& fork : forks) fork.Stop();
  EXPECT_TRUE(
      Eventually([&] { return ListFolder(home().home().store() / "layers").size() == layers; }));
}

TEST_F(SandboxStateTest, SparseFilesTakeNoSpaceInLayersOrInRestoredSandboxes) {
  const OwnedSandbox sandbox = Create();
  Type(sandbox,
       "truncate -s 3G empty /tmp/empty; truncate -s 9M ends-in-hole; ln ends-in-hole link; "
       "for at in 0 70000 5000000; do echo $at | dd of=link bs=1 seek=$at conv=notrunc; done; "
       "echo end | dd of=ends-in-data bs=1 seek=20000001");
  const std::string look = "stat -c '%n %s %h' *; cksum ends-*; tail -c 3 empty | od -An -tx1";
  const std::string live = OutputOf(sandbox, look);
  const Snapshot checkpoint = Checkpoint(sandbox).value();
  const OwnedSandbox restored = Restore(checkpoint);
  EXPECT_EQ(OutputOf(restored, look), live);
  // This layer is written from the checkpoint's layer.
  const Snapshot changes = restored.TakeSnapshot({.holder = {"test"}}).value();
  EXPECT_EQ(OutputOf(Restore(changes, {.keep = {"."}}), look), live);
  for (const Snapshot& snapshot : {checkpoint, changes}) {
    EXPECT_LT(envspec::ImageStore(home().home()).layers().Size(snapshot.changes.at(0)), KiB(256));
  }
}

TEST_F(SandboxStateTest, WhatNoLayerCanHoldFailsASnapshotOnlyIfItIsRequired) {
  const OwnedSandbox sandbox = Create();
  sandbox.Exec({.argv = {"python3", "-c", R"(import os
open('work', 'w').close(); os.chdir('/tmp'); open('note', 'w').close()
for _ in range(30): os.mkdir('d' * 200); os.chdir('d' * 200))"}});
  const auto snapshot = [&](const PathFilter& required) {
    return sandbox.TakeSnapshot({.holder = {"test"}, .required = required}).value();
  };
  EXPECT_THAT(FailureOf([&] { snapshot({}); }), testing::StartsWith("too_large"));
  EXPECT_THAT(FailureOf([&] { snapshot({.keep = {"/tmp"}}); }), testing::StartsWith("too_large"));
  EXPECT_EQ(OutputOf(Restore(snapshot({.keep = {"."}})), "ls work /tmp/note"), "/tmp/note\nwork\n");
  EXPECT_EQ(FailureOf([&] { sandbox.Pack({.name = "without-tmp"}); }), "no error");
}

}  // namespace
}  // namespace dsec::cluster
