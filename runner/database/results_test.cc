#include "runner/database/results.h"

#include <gtest/gtest.h>

namespace dsec {
namespace {

TEST(PassAtKTest, IsOneLessTheChanceOfDrawingOnlyFailures) {
  EXPECT_DOUBLE_EQ(PassAtK(10, 3, 1), 0.3);
  EXPECT_DOUBLE_EQ(PassAtK(5, 2, 2), 1 - (3.0 / 10));
  EXPECT_DOUBLE_EQ(PassAtK(10, 3, 5), 1 - (21.0 / 252));
  EXPECT_EQ(PassAtK(5, 0, 5), 0);
  EXPECT_EQ(PassAtK(5, 1, 5), 1);
  EXPECT_NEAR(PassAtK(2000, 1, 1000), 0.5, 1e-12);
}

}  // namespace
}  // namespace dsec
