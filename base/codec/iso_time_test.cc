#include "base/codec/iso_time.h"

#include "base/testing/scratch.h"

namespace dsec {
namespace {

TEST(IsoTimeTest, FractionsAreIgnoredAndZonesCount) {
  for (const char* time : {"2001-09-09T01:46:40Z", "2001-09-09T01:46:40.123Z",
                           "2001-09-09T01:46:40+00:00", "2001-09-09T03:46:40.5+02:00"}) {
    EXPECT_EQ(ParseIsoTime(time), 1e9) << time;
  }
  EXPECT_EQ(ParseIsoTime("soon"), std::nullopt);
}

}  // namespace
}  // namespace dsec
