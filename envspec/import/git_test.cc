#include "envspec/import/git.h"

#include "base/testing/scratch.h"
#include "base/text.h"

namespace dsec::envspec {
namespace {

class GitTest : public testing::Test {
 protected:
  void SetUp() override {
    Shell(
        R"(git init -q -b trunk source; cd source; git config user.name test; git config user.email test@example.org
             for n in 1 2 3; do echo "version $n" > file; git add file; git commit -qm "commit $n"; git tag -am tag v$n; done)");
  }

  std::string Shell(const std::string& script) { return HostShell(script, folder_.path()); }

  [[nodiscard]] std::string SourceUrl() const {
    return "file://" + Replace((folder_.path() / "source").native(), " ", "%20");
  }

  // Checks out `revision`, and runs `script` there.
  std::string In(const std::string& location, const std::string& revision,
                 const std::string& script) {
    const TestFolder scratch;
    CheckOutCommit(ResolveCommit({.where = "spec", .location = location, .revision = revision},
                                 folder_.path() / "mirrors"),
                   scratch.path());
    return HostShell(script, scratch.path() / "checkout");
  }

  TestFolder folder_;
};

TEST_F(GitTest, ACheckoutHoldsOnlyWhatIsReachableFromItsRevision) {
  const std::string source = folder_.path() / "source";
  EXPECT_EQ(
      In(source, "v2",
         "git log --format=%s; git status --short; git remote; git tag; git reflog; git fsck 2>&1"),
      "commit 2\ncommit 1\n");
  EXPECT_EQ(
      In(source, "v2", "git cat-file --batch-all-objects --batch | grep -a '^version' | sort"),
      "version 1\nversion 2\n");
  EXPECT_THAT(In(source, "v2", "echo edit > file; git diff"),
              testing::HasSubstr("-version 2\n+edit"));
}

TEST_F(GitTest, AShallowCloneServesAsASource) {
  Shell("git clone -q --depth 2 --no-local source shallow");
  EXPECT_EQ(In(folder_.path() / "shallow", "HEAD", "git log --format=%s; git fsck 2>&1"),
            "commit 3\ncommit 2\n");
}

TEST_F(GitTest, AUrlIsFetchedAgainForABranchButNotForAKnownCommit) {
  const std::string url = SourceUrl();
  EXPECT_EQ(In(url, "HEAD", "cat file"), "version 3\n");
  Shell("cd source; echo later > file; git commit -qam later");
  EXPECT_EQ(In(url, "trunk", "cat file"), "later\n");
  const std::string id(Trim(Shell("git -C source rev-parse v1^{}; rm -rf source")));
  EXPECT_EQ(In(url, id, "cat file"), "version 1\n");
}

TEST_F(GitTest, ACommitThatNoBranchLeadsToIsFetchedByItsId) {
  const std::string id(Trim(Shell(
      "cd source; echo proposed > file; git commit -qam proposal; git update-ref refs/pull/1 HEAD; "
      "git rev-parse HEAD; git reset -q --hard HEAD^")));
  EXPECT_EQ(In(SourceUrl(), id, "cat file"), "proposed\n");
}

TEST_F(GitTest, ABranchIsFetchedEvenIfTheRemoteHasNoHead) {
  Shell("git -C source symbolic-ref HEAD refs/heads/absent");
  EXPECT_EQ(In(SourceUrl(), "trunk", "cat file"), "version 3\n");
}

TEST_F(GitTest, TheStoreKeepsTheFilesOfACommitWithoutLinksToTheHost) {
  const std::string id(Trim(Shell(
      "cd source; mkdir 'a b'; install /dev/null 'a b/run'; ln -s ../file 'a b/inside'; "
      "ln -s /etc/passwd absolute; ln -s ../../absent relative; git add .; git commit -qm links; "
      "git rev-parse HEAD")));
  ImageStore store(Home{.root = folder_.path() / "home"});
  const auto check_out = [&](const std::string& revision) {
    return CheckOutIntoStore({.where = "spec", .location = SourceUrl(), .revision = revision},
                             store);
  };
  const GitCheckout newest = check_out("trunk");
  EXPECT_EQ(newest.commit, id);
  EXPECT_EQ(HostShell("find . -mindepth 1 -printf '%P %m\\n' | LC_ALL=C sort", newest.path),
            "a b 755\na b/inside 777\na b/run 755\nfile 644\n");
  EXPECT_EQ(HostShell("ls; cat file", check_out("v1").path), "file\nversion 1\n");
  Shell("rm -rf source");
  EXPECT_EQ(check_out(id).path, newest.path);
}

TEST_F(GitTest, AnUnknownRevisionIsBadInput) {
  EXPECT_THAT(FailureOf([&] { In(folder_.path() / "source", "v9", ""); }),
              testing::ContainsRegex("^invalid: spec: .*v9"));
}

}  // namespace
}  // namespace dsec::envspec
