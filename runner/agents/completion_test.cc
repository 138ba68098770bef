#include "runner/agents/completion.h"

#include <gtest/gtest.h>

namespace dsec {
namespace {

TEST(ExtractionTest, TakesTheChosenFenceOrElseTheWholeText) {
  const std::string text =
      "Try:\r\n```Python\r\n  a\r\n```\r\n1. or\n   ````\n   b\n   ```\n   ````\n";
  EXPECT_EQ(Extraction{Extract::kFirstFence}.Apply(text), "  a\n");
  EXPECT_EQ(Extraction{Extract::kLastFence}.Apply(text), "b\n```\n");
  EXPECT_EQ(FindFences(text).at(0).language, "python");
  EXPECT_EQ(Extraction{Extract::kFirstFence}.Apply("```inline``` only"), "```inline``` only");
  EXPECT_EQ(Extraction{Extract::kFirstFence}.Apply("```py\ncut off"), "cut off\n");
}

TEST(ExtractionTest, StopsAtTheEarliestMarker) {
  EXPECT_EQ((Extraction{.stop = {"\ndef", "\n#"}}.Apply("body\n# note\ndef more")), "body");
}

}  // namespace
}  // namespace dsec
