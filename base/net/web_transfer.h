// One HTTP(S) request and its response, through libcurl, with bodies of any size. The clients of
// registries and shared stores use it, and so do downloads. A call blocks and is safe from any
// thread. Each thread reuses its own connections.

#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/net/ip.h"
#include "base/net/web_tls.h"
#include "base/units.h"

namespace dsec::inline base {

struct ByteRange {
  uint64_t offset = 0;
  uint64_t size = 0;
};

// A part of an open file, which is sent as a request's body.
struct FilePart {
  int file = -1;
  ByteRange range;

  static FilePart WholeOf(int file);
};

// For AWS Signature Version 4.
struct AwsSigningKey {
  std::string region;
  std::string service;
  std::string id;
  std::string secret;
};

using ByteSink = std::function<void(std::string_view)>;

struct WebTransfer {
  std::string method = "GET";
  std::string url;
  std::vector<std::string> headers;  // "Name: value"
  std::optional<FilePart> body;
  std::optional<ByteRange> range;
  // A redirect to another server does not get the Authorization header.
  bool follows_redirects = false;
  // The transfer fails if less than 1 KiB a second moves for this long.
  Duration longest_stall = 20s;
  // How long the request is repeated while the server answers that requests come too fast.
  Duration rate_limit_patience{};
  bool uses_proxy = true;  // The one that http_proxy or https_proxy names.
  WebTlsOptions tls;
  std::optional<AwsSigningKey> aws_key;
  // If set, it gets the body of a success in pieces, and the result has no body.
  ByteSink sink;
  // If set, it decides about each address that a new connection would go to.
  std::function<bool(const IpEndpoint&)> may_connect;
  // If set, another thread can end the transfer through it within a second.
  const std::atomic<bool>* is_cancelled = nullptr;
};

struct WebTransferResult {
  int status = 0;
  std::map<std::string, std::string> headers;  // By name in lower case. Repeated ones are joined.
  std::string body;                            // At most 16 MiB, and 64 KiB for a failure.
  Duration retry_after{};
  bool was_redirected = false;  // Whether the response is from another server than was asked.

  [[nodiscard]] bool ok() const { return status / 100 == 2; }
  // Empty if the response has no such header.
  [[nodiscard]] std::string Header(const std::string& name) const;
};

// Returns for every status. Throws kUnavailable if no complete response arrives, and kForbidden if
// `may_connect` refuses or the server's certificate is not trusted.
WebTransferResult PerformTransfer(const WebTransfer& transfer);

}  // namespace dsec::inline base
