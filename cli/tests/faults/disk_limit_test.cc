// Tests that one sandbox cannot fill the disk for the others, on a small ext4 filesystem.

#include <sched.h>
#include <sys/mount.h>

#include <fmt/format.h>

#include "base/text.h"
#include "sdk/testing/test_home.h"

namespace dsec::cli {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

// It has about 180 MiB more than the reserve that a node keeps free.
class SmallExt4 {
 public:
  SmallExt4() {
    Check(unshare(CLONE_NEWNS), "get a mount namespace");
    Check(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "keep mounts private");
  }
  SmallExt4(const SmallExt4&) = delete;
  SmallExt4& operator=(const SmallExt4&) = delete;
  ~SmallExt4() { umount2(path().c_str(), MNT_DETACH); }

  [[nodiscard]] bool Mount(const std::string& features, const std::string& options) const {
    const std::string script = fmt::format(
        "mkdir disk; mke2fs -q -t ext4 -b 4096 -N 24000 -m 0 -O {} image 464M >/dev/null; "
        "mount -o loop,noinit_itable,{} image disk 2>/dev/null && echo mounted || true",
        features, options);
    return HostShell(script, folder_.path()) == "mounted\n";
  }
  [[nodiscard]] Path path() const { return folder_.path() / "disk"; }

 private:
  TestFolder folder_;
};

// A base class of its own, so that the disk outlives the node.
struct OneExt4 {
  std::optional<SmallExt4> disk;
};

class DiskLimitTest : protected OneExt4, public HomeTest {
 protected:
  void SetUp() override { SetUpWith("^has_journal", "rw"); }

  void SetUpWith(const std::string& features, const std::string& options) {
    if (geteuid() != 0) GTEST_SKIP() << "only root can make a disk to fill";
    HomeTest::SetUp();
    if (IsSkipped()) return;
    if (!disk.emplace().Mount(features, options)) {
      GTEST_SKIP() << "this kernel cannot mount ext4 on a loop device with " << options;
    }
    create_directory_symlink(disk->path(), home().home().root / "scratch");
    // No test may go on to fill the host's own disk.
    ASSERT_EQ(OutputOf(Create(), "df --output=size -BG / | tail -1 | tr -d ' '"), "1G\n");
  }

  // Runs `script` beside a sandbox that has 20 MiB and keeps writing, which must come to no harm.
  std::string EndOfFiller(Bytes limit, const std::string& script) {
    const OwnedSandbox bystander = Create();
    EXPECT_TRUE(bystander.Exec({.script = "head -c 20M /dev/zero > data"}).ok());
    const int64_t process = bystander.Start(
        {.command = {.script = "until [ -e end ]; do date > now || exit 1; sleep 0.01; done"}});
    const OwnedSandbox filler = Create({.disk = limit});
    std::string end = FailureOf([&] { filler.Exec({.script = script, .timeout = 60s}); });
    bystander.WriteFile("end", "");
    Received received;
    while (!received.ended) received = bystander.Receive({.process = process, .wait = 10s});
    EXPECT_TRUE(received.result.ok());
    return end;
  }

  static std::string Python(const std::string& program) {
    return "python3 -c " + ShellQuote("import ctypes, os, socket, threading, time\n" + program);
  }

  static constexpr const char* kPastLimit = "crashed: the sandbox went past its disk limit";
};

TEST_F(DiskLimitTest, FastWritersAreEndedBeforeTheDiskIsFull) {
  EXPECT_THAT(EndOfFiller(MiB(64), "for i in $(seq 16); do cat /dev/zero > $i & done; sleep 60"),
              StartsWith(kPastLimit));
}

TEST_F(DiskLimitTest, EmptyFilesCannotUseUpTheInodes) {
  EXPECT_THAT(EndOfFiller(MiB(16), "seq 30000 | xargs touch; sleep 60"), StartsWith(kPastLimit));
}

TEST_F(DiskLimitTest, ASandboxThatHidesDeletedFilesIsBlamedAndNotTheLargestOther) {
  for (const std::string hide :
       {"socket.send_fds(pair[0], [b'x'], [file])",
        "ctypes.CDLL(None).mmap(None, ctypes.c_long(4096), 1, 1, file, ctypes.c_long(0))"}) {
    const std::string program = fmt::format(R"(pair = socket.socketpair()
for _ in range(200):
    file = os.open('file', os.O_RDWR | os.O_CREAT)
    os.unlink('file')
    os.write(file, bytes(4 << 20))
    {}
    os.close(file)
time.sleep(60))",
                                            hide);
    EXPECT_THAT(EndOfFiller(MiB(64), Python(program)), StartsWith(kPastLimit)) << hide;
  }
}

TEST_F(DiskLimitTest, ASandboxWithinItsLimitIsLostIfTheHostHasNoRoomForIt) {
  for (const char* script : {"cat /dev/zero > file; sleep 60", "fallocate -l 400M file"}) {
    EXPECT_THAT(EndOfFiller(GiB(4), script), StartsWith("lost: the host ran out of disk"));
  }
}

TEST_F(DiskLimitTest, AnAllocationPastTheLimitFails) {
  const OwnedSandbox sandbox = Create({.disk = MiB(64)});
  EXPECT_EQ(OutputOf(sandbox, "fallocate -l 40M a; du -m a"), "40\ta\n");
  // Linux does not apply the limit on a file's size with --keep-size.
  for (const char* script : {"fallocate -l 40M b", "touch c; fallocate --keep-size -l 1T c"}) {
    EXPECT_THAT(OutputOf(sandbox, script), HasSubstr("No space left"));
  }
  EXPECT_EQ(OutputOf(sandbox, "fallocate --punch-hole -l 40M a; fallocate -l 40M b; du -m a b"),
            "0\ta\n40\tb\n");
  const std::string reserve = R"(import fcntl, struct
fcntl.ioctl(open('d', 'w'), 0x4030582a, struct.pack('hhqq24x', 0, 0, 0, 100 << 20)))";
  EXPECT_THAT(OutputOf(sandbox, Python(reserve)), HasSubstr("not supported"));
}

class ProjectQuotaTest : public DiskLimitTest {
 protected:
  void SetUp() override { SetUpWith("quota,project", "prjquota"); }
};

TEST_F(ProjectQuotaTest, AWritePastTheLimitFailsAndTheSandboxGoesOn) {
  EXPECT_THAT(home().Run({"doctor"}).out, testing::ContainsRegex("ok +disk limit +project quotas"));
  const OwnedSandbox sandbox = Create({.disk = MiB(16)});
  const OwnedSandbox other = Create({.disk = MiB(16)});
  // FS_IOC_SETFLAGS, on a folder that is still in a lower layer.
  OutputOf(sandbox, Python("import fcntl; fcntl.ioctl(os.open('/tmp', 0), 0x40086602, bytes(8))"));
  for (const char* script :
       {"head -c 10M /dev/zero > a; head -c 10M /dev/zero > b",
        "exec 3> a; rm a; head -c 10M /dev/zero >&3; head -c 10M /dev/zero > b",
        "head -c 10M /dev/zero > /tmp/a; head -c 10M /dev/zero > /tmp/b",
        "seq 5000 | xargs touch 2>&1 | tail -1"}) {
    EXPECT_THAT(OutputOf(sandbox, script), testing::ContainsRegex("quota exceeded|No space left"))
        << script;
    EXPECT_EQ(OutputOf(other, "head -c 10M /dev/zero > a"), "");
    EXPECT_EQ(OutputOf(sandbox, "rm -f ./* /tmp/*; head -c 10M /dev/zero > a; rm a"), "");
  }
}

}  // namespace
}  // namespace dsec::cli
