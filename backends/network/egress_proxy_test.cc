#include "backends/network/egress_proxy.h"

#include <gmock/gmock.h>

#include "base/net/tcp.h"

namespace dsec::backend {
namespace {

// Every name leads to a server of the test's own, on loopback.
class EgressTest : public testing::Test {
 protected:
  // Whether a connection to `name` came about.
  bool Reaches(const std::string& name, std::vector<std::string> allow) {
    bool reached = false;
    RunFibers([&] {
      EgressProxy egress(node_network_, {NetworkMode::kAllowlist, std::move(allow)}, incidents_);
      FiberGroup serving;
      serving.Spawn([&] { Accept(*listener_); });
      egress.ProxyConnection({.name = name, .port = port_}, [&] {
        reached = true;
        return Stream(MakeSocketPair(SOCK_STREAM).first);
      });
      serving.Abort();
      listener_.emplace(Duplicate(socket_.fd()));
    });
    return reached;
  }

  Stream socket_ = ListenTcp({IpAddress::V4(127, 0, 0, 1)});
  std::optional<Stream> listener_{Duplicate(socket_.fd())};
  uint16_t port_ = IpEndpoint::OfSocket(socket_.fd()).port;
  std::vector<std::string> resolved_;
  NodeNetwork node_network_{.site = SiteNetworkConfig::Of({}),
                            .connections = Semaphore(),
                            .resolve = [this](const std::string& name) {
                              resolved_.push_back(name);
                              return std::vector{IpAddress::V4(127, 0, 0, 1)};
                            }};
  IncidentLog incidents_;
};

TEST_F(EgressTest, ANameThatLeadsToLoopbackIsRefusedUnlessThatIsNamedToo) {
  EXPECT_FALSE(Reaches("rebound.test", {"public"}));
  EXPECT_FALSE(Reaches("rebound.test", {"rebound.test"}));
  ASSERT_EQ(incidents_.all().size(), 1);
  EXPECT_THAT(incidents_.all()[0].detail, testing::HasSubstr("leads to 127.0.0.1"));
  EXPECT_EQ(incidents_.all()[0].count, 2);
  EXPECT_TRUE(Reaches("rebound.test", {"rebound.test", "localhost:" + std::to_string(port_)}));
}

TEST_F(EgressTest, ANameThatIsNotAllowedNeverReachesANameServer) {
  EXPECT_FALSE(Reaches("secret-data.evil.test", {"example.test"}));
  EXPECT_THAT(resolved_, testing::IsEmpty());
}

TEST(IncidentLogTest, AFloodOfOneKindHidesNoOther) {
  IncidentLog log;
  for (int i = 0; i < 10'000; ++i) {
    log.Record({IncidentKind::kRefusedDestination, std::to_string(i)});
  }
  EXPECT_EQ(log.TakeNew().size(), 51);
  log.Record({IncidentKind::kRefusedCall, "mount"});
  EXPECT_EQ(log.TakeNew().at(0).subject, "mount");
}

}  // namespace
}  // namespace dsec::backend
