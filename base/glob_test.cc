#include "base/glob.h"

#include <gtest/gtest.h>

namespace dsec {
namespace {

TEST(GlobsTest, AStarStaysWithinOneNameAndAFolderTakesItsContent) {
  const Globs globs({"src/*.py", "tests/"}, "/w");
  EXPECT_TRUE(globs.Match("/w/src/a.py"));
  EXPECT_FALSE(globs.Match("/w/src/deep/a.py"));
  EXPECT_TRUE(globs.Match("/w/tests/unit/b"));
  EXPECT_FALSE(globs.Match("/w/tests2"));
}

TEST(GlobsTest, TwoStarsStandForAnyNumberOfNames) {
  const Globs globs({"**/conftest.py"}, "/w");
  EXPECT_TRUE(globs.Match("/w/conftest.py"));
  EXPECT_TRUE(globs.Match("/w/a/.b/conftest.py"));
  EXPECT_FALSE(globs.Match("/conftest.py"));
}

TEST(GlobsTest, ReachIncludesTheFoldersOnTheWay) {
  const Globs globs({"/a/*/c"}, "/w");
  EXPECT_TRUE(globs.Reach("/a/b"));
  EXPECT_FALSE(globs.Match("/a/b"));
  EXPECT_FALSE(globs.Reach("/a/b/d"));
}

TEST(GlobsTest, TheBaseIsNoPattern) {
  EXPECT_TRUE(Globs({"."}, "/w[1]").Match("/w[1]/x"));
  EXPECT_FALSE(Globs({"."}, "/w[1]").Match("/w1/x"));
}

}  // namespace
}  // namespace dsec
