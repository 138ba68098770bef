#include "base/net/url.h"

#include <boost/url/encode.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/pct_string_view.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>

#include "base/error.h"
#include "base/text.h"

namespace dsec::inline base {

std::optional<WebUrl> WebUrl::Parse(std::string_view text) {
  const auto url = boost::urls::parse_uri(text);
  if (!url || !HasWebScheme(text) || url->encoded_host().empty()) return std::nullopt;
  // Boost 1.81 ends a host such as 10.0.0.1.example.org after its IPv4 address, and takes the rest
  // for the path. It reads the whole name if the first digit is percent-encoded.
  if (!url->encoded_path().empty() && !url->encoded_path().starts_with('/')) {
    if (url->host_type() != boost::urls::host_type::ipv4) return std::nullopt;
    return Parse(std::string(text).insert(url->encoded_host().data() - text.data(), "%3"));
  }
  const bool is_secure = url->scheme_id() == boost::urls::scheme::https;
  const uint16_t default_port = is_secure ? 443 : 80;
  // Boost 1.81's port_number() lets some numbers above 65535 overflow.
  const uint16_t port =
      url->has_port() ? ParseNumber<uint16_t>(std::string(url->port())).value_or(0) : default_port;
  if (port == 0) return std::nullopt;
  return WebUrl{.is_secure = is_secure,
                .host = url->host_address(),
                .port = port,
                .has_credentials = url->has_userinfo(),
                .credentials = url->userinfo()};
}

std::string EscapeUrlPath(std::string_view path) {
  return boost::urls::encode(path, boost::urls::unreserved_chars + '/');
}

std::string EscapeUrlText(std::string_view text) {
  return boost::urls::encode(text, boost::urls::unreserved_chars);
}

std::string UnescapeUrlText(std::string_view text) {
  const auto escaped = boost::urls::make_pct_string_view(text);
  if (!escaped) throw Error(Code::kInvalid, "the URL has a malformed escape");
  return escaped->decode();
}

std::map<std::string, std::string> ParseUrlQuery(std::string_view query) {
  std::map<std::string, std::string> values;
  const std::string with_spaces = Replace(query, "+", " ");
  for (const std::string_view pair : Words(with_spaces, "&")) {
    const std::string_view name = pair.substr(0, pair.find('='));
    values[UnescapeUrlText(name)] =
        UnescapeUrlText(pair.substr(std::min(name.size() + 1, pair.size())));
  }
  return values;
}

std::string WithoutPassword(const std::string& url) {
  const size_t scheme = url.find("://");
  if (scheme == std::string::npos) return url;
  const size_t host = scheme + 3;
  const size_t at = url.substr(0, url.find('/', host)).rfind('@');
  return at == std::string::npos ? url : url.substr(0, host) + url.substr(at + 1);
}

}  // namespace dsec::inline base
