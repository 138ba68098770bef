#include "sdk/network_rule.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/error.h"
#include "base/text.h"

namespace dsec {
namespace {

Error BadEntry(std::string_view entry, std::string_view problem, std::string hint) {
  return {Code::kInvalid, fmt::format("'{:.100}' {}", entry, problem), std::move(hint)};
}

// Takes the port off `host`. An address of version 6 has one only after its bracket.
std::optional<uint16_t> TakePort(std::string& host, std::string_view entry) {
  const size_t colon = host.rfind(':');
  if (colon == std::string::npos || colon == 0) return std::nullopt;
  if (host.find(':') != colon && host[colon - 1] != ']') return std::nullopt;
  const std::optional<uint16_t> port = ParseNumber<uint16_t>(host.substr(colon + 1));
  if (port.value_or(0) == 0) {
    throw BadEntry(entry, "has no valid port", "write a host or host:port, not a URL");
  }
  host.erase(colon);
  return port;
}

}  // namespace

bool IsHostName(std::string_view name) {
  const auto is_label = [](std::string_view label) {
    return !label.empty() && label.size() < 64 &&
           label.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") ==
               std::string_view::npos;
  };
  const std::vector<std::string_view> labels = Split(name, '.');
  // Resolvers read "127.1" and "0x7f000001" as addresses.
  return name.size() < 254 && std::ranges::all_of(labels, is_label) &&
         !ParseNumber<uint64_t>(labels.back()) && !labels.back().starts_with("0x");
}

NetworkRule NetworkRule::Parse(std::string_view entry) {
  std::string host = Lower(Trim(entry));
  NetworkRule rule{.port = TakePort(host, entry)};
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host.ends_with('.')) host.pop_back();
  if (host == "none") throw BadEntry(entry, "cannot be one entry among others", "");
  if (host == "public" || host == "*") return rule;

  if (const auto range = IpRange::Parse(host == "localhost" ? "127.0.0.1" : host)) {
    if (range->first.is_loopback() && !rule.port) {
      throw BadEntry(entry, "needs a port",
                     "the node's port then takes the place of the sandbox's own: localhost:8000");
    }
    rule.kind = Kind::kRange;
    rule.range = *range;
    return rule;
  }
  const bool is_wildcard = host.starts_with("*.");
  if (!IsHostName(std::string_view(host).substr(is_wildcard ? 2 : 0))) {
    throw BadEntry(entry, "is no service, host or address",
                   "write pypi, example.org, *.example.org, example.org:443 or 10.0.0.0/8");
  }
  rule.kind = is_wildcard ? Kind::kSubdomains : Kind::kName;
  if (host.find('.') == std::string::npos && !rule.port) rule.kind = Kind::kService;
  rule.name = host.substr(is_wildcard ? 1 : 0);
  return rule;
}

}  // namespace dsec
