#include "backends/network/policy.h"

#include <algorithm>

#include <fmt/format.h>

namespace dsec::backend {
namespace {

using RuleKind = NetworkRule::Kind;

bool InAny(const IpAddress& address, std::initializer_list<const char*> ranges) {
  return std::ranges::any_of(
      ranges, [&](const char* range) { return IpRange::Parse(range).value().Contains(address); });
}

bool FitsPort(const NetworkRule& rule, std::optional<uint16_t> port) {
  return !rule.port || !port || rule.port == port;
}

bool FitsName(const NetworkRule& rule, const std::string& name, std::optional<uint16_t> port) {
  return FitsPort(rule, port) &&
         (rule.kind == RuleKind::kPublic || (rule.kind == RuleKind::kName && name == rule.name) ||
          (rule.kind == RuleKind::kSubdomains && name.ends_with(rule.name)));
}

// "0.0.0.0/0" means the internet, not the cloud's metadata service too.
bool NamesPrivateAddresses(const IpRange& range, const IpAddress& address) {
  return range.first.is_v4() == address.is_v4() && range.prefix >= (address.is_v4() ? 96 + 8 : 7);
}

}  // namespace

std::string Destination::Text() const {
  if (!name.empty()) return fmt::format("{}:{}", name, port);
  return fmt::format(fmt::runtime(address.is_v4() ? "{}:{}" : "[{}]:{}"), address.Text(), port);
}

bool IsPrivate(const IpAddress& address) {
  if (address.is_v4()) {
    // The last is Azure's address for its own host.
    return InAny(address, {"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8",
                           "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24", "192.168.0.0/16",
                           "198.18.0.0/15", "224.0.0.0/3", "168.63.129.16"});
  }
  const auto& b = address.bytes;
  if (InAny(address, {"64:ff9b::/96"})) return IsPrivate(IpAddress::V4(b[12], b[13], b[14], b[15]));
  // Of the global range, Teredo and 6to4 lead to addresses of version 4.
  return !InAny(address, {"2000::/3"}) || InAny(address, {"2001::/32", "2002::/16"});
}

Policy::Policy(const Site& site, const Network& network)
    : site_(&site), lists_{site.Expand(network)} {
  if (site.ceiling) lists_.push_back(site.Expand(*site.ceiling));
}

bool Policy::AllowsName(const std::string& name, std::optional<uint16_t> port) const {
  return std::ranges::all_of(lists_, [&](const auto& rules) {
    return std::ranges::any_of(rules, [&](const auto& rule) { return FitsName(rule, name, port); });
  });
}

bool Policy::Allows(const Destination& resolved, std::span<const IpAddress> own) const {
  const Service* service = ServiceOf(resolved.name, resolved.port);
  const bool is_open =
      (service != nullptr && service->is_configured) ||
      (!IsPrivate(resolved.address) && std::ranges::count(own, resolved.address) == 0);
  const auto allows = [&](const NetworkRule& rule) {
    if (rule.kind != RuleKind::kRange) {
      return is_open && FitsName(rule, resolved.name, resolved.port);
    }
    return FitsPort(rule, resolved.port) && rule.range.Contains(resolved.address) &&
           (is_open || NamesPrivateAddresses(rule.range, resolved.address));
  };
  return std::ranges::all_of(lists_,
                             [&](const auto& rules) { return std::ranges::any_of(rules, allows); });
}

std::vector<uint16_t> Policy::NamedPorts() const {
  std::vector<uint16_t> ports;
  for (const NetworkRule& rule : lists_.front()) {
    if (rule.port) ports.push_back(*rule.port);
  }
  return ports;
}

const Service* Policy::ServiceOf(const std::string& name, std::optional<uint16_t> port) const {
  const auto fits = [&](const NetworkRule& rule) {
    return rule.kind != RuleKind::kPublic && FitsName(rule, name, port);
  };
  const Service* found = nullptr;
  for (const auto& [title, service] : site_->services) {
    if (std::ranges::none_of(service.hosts, fits)) continue;
    if (service.is_configured) return &service;
    found = &service;
  }
  return found;
}

}  // namespace dsec::backend
