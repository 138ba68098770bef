#include "envspec/oci/registry_session.h"

#include "base/testing/scratch.h"

namespace dsec::envspec {
namespace {

using testing::ElementsAre;
using testing::Optional;
using testing::Pair;

TEST(AuthChallengeTest, OnlyTheParametersOfTheWantedSchemeAreRead) {
  const char* header =
      R"(Basic realm="a", BEARER Realm="https://b/c?d=e",scope="x:pull,push \"y\"", n=1, Other z=2)";
  EXPECT_THAT(ParseAuthChallenge(header, "bearer"),
              Optional(ElementsAre(Pair("n", "1"), Pair("realm", "https://b/c?d=e"),
                                   Pair("scope", R"(x:pull,push "y")"))));
  EXPECT_EQ(ParseAuthChallenge(R"(Basic realm="bearer")", "bearer"), std::nullopt);
}

TEST(RegistryRepositoryTest, OnlyARegistryOnThisMachineIsInsecure) {
  for (const char* own :
       {"localhost/a", "localhost:5000/a/b", "127.0.0.1:5000/a", "[::1]:5000/a"}) {
    EXPECT_TRUE(RegistryRepository::Parse(own).is_insecure) << own;
  }
  for (const char* other : {"localhost.example.org/a", "127.0.0.1.example.org/a", "10.0.0.1/a"}) {
    EXPECT_FALSE(RegistryRepository::Parse(other).is_insecure) << other;
  }
}

}  // namespace
}  // namespace dsec::envspec
