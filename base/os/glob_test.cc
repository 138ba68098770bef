#include "base/os/glob.h"

#include <fnmatch.h>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include "base/testing/property.h"
#include "base/text.h"

namespace dsec::inline base {
namespace {

// The letters `p` to `s` become ones of two to four bytes, in the same order.
std::string InOtherScripts(const std::string& text) {
  return Replace(Replace(Replace(Replace(text, "p", "ж"), "q", "я"), "r", "語"), "s", "🙂");
}

TEST(MatchesGlobTest, AnyScriptMatchesAsAsciiDoesInFnmatch) {
  CheckProperty(20000, [] {
    std::string glob;
    std::string text;
    for (size_t left = Draw(6); left > 0; --left) {
      glob += DrawFrom({"*", "?", "p", "q", "r", "s", "1", "[", "]", "!", "\\", "[p-r]", "[!q]",
                        "[^1-q]", "[]s]", "[q-]", "[[:digit:]]"});
    }
    for (size_t left = Draw(5); left > 0; --left) {
      text += DrawFrom({"p", "q", "r", "s", "1", "[", "]", "-", "*", "/"});
    }
    SCOPED_TRACE(glob + " on " + text);
    const bool expected = fnmatch(glob.c_str(), text.c_str(), 0) == 0;
    EXPECT_EQ(MatchesGlob(glob, text), expected);
    EXPECT_EQ(MatchesGlob(InOtherScripts(glob), InOtherScripts(text)), expected);
  });
}

// An agent chooses its files' names, and must not get one past `protect` that way.
TEST(MatchesGlobTest, BrokenUtf8SwallowsNothingBesideIt) {
  for (const std::string broken : {"\xFF", "\x80", "\xC3", "\xE8\xAA"}) {
    EXPECT_TRUE(MatchesGlob("я?.py", "я" + broken + ".py"));
    EXPECT_TRUE(MatchesGlob("a*я", "a" + broken + "я"));
    EXPECT_FALSE(MatchesGlob("a.py", "a" + broken + ".py"));
  }
}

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
  EXPECT_TRUE(globs.CouldMatchBeneath("/a/b"));
  EXPECT_FALSE(globs.Match("/a/b"));
  EXPECT_FALSE(globs.CouldMatchBeneath("/a/b/d"));
}

// Whether the names from `name` on fit the pattern's from `at` on, by trying everything.
bool FitsNaively(const std::vector<std::string>& pattern, size_t at,
                 const std::vector<std::string>& names, size_t name, bool may_stop_short) {
  if (at == pattern.size()) return true;
  const bool is_stars = pattern[at] == "**";
  if (is_stars && FitsNaively(pattern, at + 1, names, name, may_stop_short)) return true;
  if (name == names.size()) return may_stop_short;
  return (pattern[at].starts_with('*') || pattern[at] == names[name]) &&
         FitsNaively(pattern, is_stars ? at : at + 1, names, name + 1, may_stop_short);
}

TEST(GlobsTest, AnyPatternMatchesWhatTryingEverythingFinds) {
  CheckProperty(2000, [] {
    std::vector<std::string> pattern(1 + Draw(5));
    std::vector<std::string> names(Draw(7));
    for (std::string& each : pattern) each = DrawFrom({"a", "b", "*", "**"});
    for (std::string& each : names) each = DrawFrom({"a", "b"});
    const std::string glob = fmt::format("{}", fmt::join(pattern, "/"));
    const std::string path = fmt::format("/{}", fmt::join(names, "/"));
    SCOPED_TRACE(glob + " on " + path);
    EXPECT_EQ(Globs({glob}, "/").Match(path), FitsNaively(pattern, 0, names, 0, false));
    EXPECT_EQ(Globs({glob}, "/").CouldMatchBeneath(path), FitsNaively(pattern, 0, names, 0, true));
  });
}

TEST(GlobsTest, TheBaseIsNoPattern) {
  EXPECT_TRUE(Globs({"."}, "/w[1]").Match("/w[1]/x"));
  EXPECT_FALSE(Globs({"."}, "/w[1]").Match("/w1/x"));
}

}  // namespace
}  // namespace dsec::inline base
