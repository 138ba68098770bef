// Sends signed requests to one bucket of S3, or of a server with S3's API. The store in S3 uses it.
// Calls block, and are safe from any thread.

#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "base/net/web_transfer.h"
#include "envspec/remote/aws_settings.h"

namespace dsec::envspec {

using S3Query = std::map<std::string, std::string>;

class S3Bucket {
 public:
  // Does no I/O.
  explicit S3Bucket(std::string name) : name_(std::move(name)) {}

  // `key` is empty for a request about the bucket itself. The result is empty if the bucket has no
  // such key. Any other failure throws kUnavailable if trying again may help, or else kForbidden.
  std::optional<WebTransferResult> Send(const std::string& key, const S3Query& query,
                                        const WebTransfer& transfer);

 private:
  struct Access {
    std::string region;
    std::string endpoint;  // Empty for AWS itself.
    std::string authorities;
    std::optional<AwsCredentials> credentials;
    double found = 0;  // Seconds since 1970, or 0 once the server has refused the credentials.

    [[nodiscard]] bool IsDueForRenewal() const;
  };

  std::optional<Access> KnownAccess();
  Access CurrentAccess();
  bool ShouldSearchForCredentialsAgain();
  [[nodiscard]] WebTransfer Signed(const Access& access, const std::string& key,
                                   const S3Query& query, WebTransfer transfer) const;

  const std::string name_;
  std::mutex renewal_mutex_;  // Held during a search for credentials, which can be slow.
  std::mutex mutex_;          // For the members below.
  Deadline next_search_;
  std::optional<Access> access_;
  std::string region_of_bucket_;  // Set once the server has corrected the configured region.
};

}  // namespace dsec::envspec
