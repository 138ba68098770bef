// Answers a sandbox's DNS queries with stand-in addresses, so that the connection which follows is
// known by its name. Real addresses never enter the sandbox.

#pragma once

#include <string>
#include <vector>

#include "backends/network/dns_message.h"
#include "backends/network/egress.h"

namespace dsec::backend {

// One for each network namespace.
class NameServer {
 public:
  // `socket` is bound in that namespace.
  explicit NameServer(Fd socket) : socket_(std::move(socket)) {}

  // Answers, for as long as the result lives, what `egress` allows too. A refusal is recorded by
  // the first to join.
  [[nodiscard]] std::shared_ptr<void> Join(Egress& egress);

  // Empty unless `address` stands for a name.
  [[nodiscard]] std::string NameOf(const IpAddress& address) const;

 private:
  struct Member {
    explicit Member(Egress& joining) : egress(joining) {}

    Egress& egress;
    FiberGroup lookups;
  };

  void Serve();
  void Answer(Egress& egress, const DnsQuery& query, SocketAddress asker);
  IpAddress StandInFor(const std::string& name);

  Stream socket_;
  std::list<Member> members_;
  std::vector<std::string> names_;  // By the number of their address.
  size_t next_ = 0;
  FiberGroup serving_;
};

}  // namespace dsec::backend
