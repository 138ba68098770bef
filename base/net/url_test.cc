#include "base/net/url.h"

#include <gmock/gmock.h>

namespace dsec {
namespace {

TEST(UrlTest, AWebUrlGivesItsServer) {
  using testing::FieldsAre;
  using testing::Optional;
  EXPECT_THAT(WebUrl::Parse("http://host/v1?a=b"),
              Optional(FieldsAre(false, "host", 80, false, "")));
  EXPECT_THAT(WebUrl::Parse("https://a:b%40c@[::1]"),
              Optional(FieldsAre(true, "::1", 443, true, "a:b@c")));
  EXPECT_THAT(WebUrl::Parse("http://my_host:8000"),
              Optional(FieldsAre(false, "my_host", 8000, false, "")));
  EXPECT_THAT(WebUrl::Parse("http://me@10.0.0.1.example.org:8000/v1"),
              Optional(FieldsAre(false, "10.0.0.1.example.org", 8000, true, "me")));
  for (const char* text :
       {"host:80", "http://host:80x", "ftp://host", "http://", "http://a b", "http://host:99999"}) {
    EXPECT_FALSE(WebUrl::Parse(text)) << text;
  }
}

TEST(UrlTest, APathIsEscapedAndAPasswordIsRemoved) {
  EXPECT_EQ(EscapeUrlPath("a b/c+d%é.x"), "a%20b/c%2Bd%25%C3%A9.x");
  EXPECT_EQ(WithoutPassword("https://me:p@ss@host/a@b"), "https://host/a@b");
}

}  // namespace
}  // namespace dsec
