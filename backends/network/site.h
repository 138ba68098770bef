// What a node's operator has said about the network: the [network] table of the configuration.

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/toml.h"
#include "sdk/network_rule.h"
#include "sdk/runtime.h"

namespace dsec::backend {

struct Service {
  std::vector<NetworkRule> hosts;
  // Package managers try it unasked, so its refusal says little about an agent.
  bool is_package_index = false;
  // The operator has set it up, so its names may lead to private addresses.
  bool is_configured = false;
  std::optional<NetworkRule> via;  // A mirror that takes its connections.
};

struct Site {
  std::map<std::string, Service> services;
  Variables env;  // Points tools at the site's mirrors.
  std::optional<Network> ceiling;

  // The built-in services, as changed by `table`.
  static Site Of(const std::optional<Toml>& table);

  // The rules of `network`, with each service's in its place. Throws kInvalid.
  [[nodiscard]] std::vector<NetworkRule> Expand(const Network& network) const;
};

}  // namespace dsec::backend
