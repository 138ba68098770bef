// The network policy that BuildSession gives to build steps and downloads. A Dockerfile is often
// untrusted, so by default a build reaches the internet and this machine's package mirrors, but no
// other private or loopback service.

#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/net/tcp.h"
#include "sdk/api/network.h"
#include "sdk/config/home.h"

namespace dsec::envspec {

// The `network` key of a spec's workspace or toolkit.
enum class StepNetwork : uint8_t { kNone, kPublic, kHost };

// The destinations that a build may reach besides the internet.
struct BuildNetworkAllowlist {
  std::vector<HostAndPort> mirrors;  // Proxies and package mirrors.
  std::vector<std::string> allowed;  // Entries of an allowlist, from dsec's own configuration.

  // Reads this process's environment, the package managers' files and the home's config.toml.
  static BuildNetworkAllowlist OfThisMachine(const Home& home);
};

enum class BuildNodeLocality : uint8_t { kThisMachine, kElsewhere };

// The policy of a step with StepNetwork::kPublic. If the node is on another machine, mirrors on a
// loopback address are left out, because that address would be a different service there.
Network BuildNetworkPolicy(const BuildNetworkAllowlist& destinations, BuildNodeLocality node);

// Whether a download that dsec makes for a build, as for a Dockerfile's ADD, may connect to
// `endpoint` under that policy. `own` are this machine's addresses.
bool MayDownloadFrom(const IpEndpoint& endpoint, const Network& policy,
                     std::span<const IpAddress> own,
                     const std::function<std::vector<IpAddress>(const std::string&)>& resolve);

// The hint of an error that a refused connection may have caused.
inline constexpr const char* kBuildNetworkHint =
    "a build reaches only the internet and this machine's package mirrors; to allow more, list it "
    "in "
    "config.toml, as in: build.allow = [\"private:git.internal:443\", \"localhost:8000\"]";

}  // namespace dsec::envspec
