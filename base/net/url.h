// Parses and escapes URLs with Boost.URL, whose headers are too heavy to include everywhere. The
// clients of nodes, model servers and shared stores use it.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace dsec::inline base {

// The parts of an http or https URL that dsec looks at.
struct WebUrl {
  bool is_secure = false;
  std::string host;   // An IPv6 address has no brackets.
  uint16_t port = 0;  // 80 or 443, unless the URL names one.
  bool has_credentials = false;
  std::string credentials;  // "USER:PASSWORD", without percent-encoding.

  // Returns nothing unless `text` is a valid http or https URL with a host.
  static std::optional<WebUrl> Parse(std::string_view text);
};

// Whether `text` is meant as an http or https URL, valid or not, rather than as a path.
inline bool HasWebScheme(std::string_view text) {
  return text.starts_with("http://") || text.starts_with("https://");
}

// Percent-encodes all but slashes and the characters that never need it.
std::string EscapeUrlPath(std::string_view path);
// The same for a value in a query, so slashes are encoded too.
std::string EscapeUrlText(std::string_view text);

// Replaces each "%XX" with its byte. Throws kInvalid if an escape is malformed.
std::string UnescapeUrlText(std::string_view text);
// Parses a query string such as "a=1&b=x+y". Throws kInvalid if an escape is malformed.
std::map<std::string, std::string> ParseUrlQuery(std::string_view query);

// Removes the user name and password from `url`, so that it can be shown in a message. This must
// also work on a URL that no parser accepts, such as one with an unescaped "@" in its password.
std::string WithoutPassword(const std::string& url);

}  // namespace dsec::inline base
