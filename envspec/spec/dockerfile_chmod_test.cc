#include "envspec/spec/dockerfile_chmod.h"

#include <fmt/format.h>

#include "base/testing/scratch.h"

namespace dsec::envspec::dockerfile {
namespace {

TEST(ModeChangeTest, GivesTheModesThatChmodDoes) {
  const TestFolder folder;
  for (const char* text : {"640", "04711", "+x", "u=rwX,go=rX", "g=u", "a-w,o+t", "ug+s", "u-r+x",
                           "o=", "u+x,o=u", "=r"}) {
    const ChmodExpression change(text);
    EXPECT_EQ(
        fmt::format("{:o}\n{:o}\n{:o}\n",
                    change.NewModeOf({.kind = EntryKind::kFile, .mode = 0604}),
                    change.NewModeOf({.kind = EntryKind::kFile, .mode = 0750}),
                    change.NewModeOf({.kind = EntryKind::kFolder, .mode = 0600})),
        HostShell(fmt::format("umask 0; rm -rf a b c; touch a b; mkdir -m 600 c; chmod 604 a; "
                              "chmod 750 b; chmod {} a b c; stat -c %a a b c",
                              text),
                  folder.path()))
        << text;
  }
}

TEST(ModeChangeTest, RefusesAnythingElse) {
  for (const char* text : {"8", "17777", "u", "x", "u+z", "+x,", "-1"}) {
    EXPECT_THAT(FailureOf([&] { const ChmodExpression change(text); }),
                testing::HasSubstr("is not a mode"))
        << text;
  }
}

}  // namespace
}  // namespace dsec::envspec::dockerfile
