#include "envspec/remote/s3_bucket.h"

#include <fmt/format.h>
#include <pugixml.hpp>

#include "base/log.h"
#include "base/net/url.h"
#include "base/text.h"
#include "envspec/remote/shared_store.h"

namespace dsec::envspec {
namespace {

// Credentials are looked up again when they expire within this time, or else when they are this
// old, since a file may have new ones.
constexpr Duration kCredentialRenewalTime = 5min;
constexpr Duration kShortestTimeBetweenRenewals = 10s;

bool IsRegionName(std::string_view text) {
  return !text.empty() &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") == std::string_view::npos;
}

}  // namespace

bool S3Bucket::Access::IsDueForRenewal() const {
  const auto expires = credentials ? credentials->expires : std::nullopt;
  const double due = expires ? *expires - Seconds(kCredentialRenewalTime)
                             : found + Seconds(kCredentialRenewalTime);
  return UnixTime() >= std::max(due, found + Seconds(kShortestTimeBetweenRenewals));
}

std::optional<S3Bucket::Access> S3Bucket::KnownAccess() {
  const std::scoped_lock lock(mutex_);
  return access_;
}

S3Bucket::Access S3Bucket::CurrentAccess() {
  std::optional<Access> access = KnownAccess();
  if (access && !access->IsDueForRenewal()) return *access;
  std::unique_lock renewing(renewal_mutex_, std::try_to_lock);
  if (!renewing) {
    // While one thread renews the credentials, the others use those that have not been refused.
    if (access && access->found != 0) return *access;
    renewing.lock();
  }
  access = KnownAccess();
  if (access && !access->IsDueForRenewal()) return *access;
  const auto look_up = [&] {
    const AwsSettings settings(CurrentEnvironment());
    Access fresh{.region = settings.Region(),
                 .endpoint = settings.Endpoint("S3"),
                 .authorities = settings.Authorities(),
                 .credentials = settings.FindCredentials()};
    if (fresh.credentials || !access) access = std::move(fresh);
  };
  if (access) {
    BestEffort("renew the AWS credentials", look_up);  // The old ones may still work.
  } else {
    look_up();
  }
  const std::scoped_lock lock(mutex_);
  Access& renewed = access_.emplace(std::move(access).value());
  renewed.found = UnixTime();
  if (!region_of_bucket_.empty()) renewed.region = region_of_bucket_;
  return renewed;
}

// A machine's metadata service may have missed one request, so an anonymous request that is refused
// causes another search for credentials.
bool S3Bucket::ShouldSearchForCredentialsAgain() {
  const std::scoped_lock lock(mutex_);
  if (Clock::now() < next_search_) return false;
  next_search_ = After(kShortestTimeBetweenRenewals);
  return true;
}

WebTransfer S3Bucket::Signed(const Access& access, const std::string& key, const S3Query& query,
                             WebTransfer transfer) const {
  const std::string aws = fmt::format("s3.{}.amazonaws.com{}", access.region,
                                      access.region.starts_with("cn-") ? ".cn" : "");
  if (!access.endpoint.empty()) {
    transfer.url = fmt::format("{}/{}", access.endpoint, name_);
  } else if (Contains(name_, ".")) {
    // AWS's certificate does not cover such a name as part of the host.
    transfer.url = fmt::format("https://{}/{}", aws, name_);
  } else {
    transfer.url = fmt::format("https://{}.{}", name_, aws);
  }
  transfer.url += "/" + EscapeUrlPath(key);
  // Before version 8.3, libcurl signs the query as it stands. So it is sorted, and each name has
  // "=".
  char separator = '?';
  for (const auto& [name, value] : query) {
    transfer.url += std::exchange(separator, '&') + name + "=" + EscapeUrlText(value);
  }
  transfer.tls.authorities = access.authorities;
  transfer.rate_limit_patience = kRateLimitPatience;
  if (const std::optional<AwsCredentials>& credentials = access.credentials) {
    transfer.aws_key = AwsSigningKey{access.region, "s3", credentials->id, credentials->secret};
    // A reader checks all content against its digest.
    transfer.headers.emplace_back("x-amz-content-sha256: UNSIGNED-PAYLOAD");
    if (!credentials->session_token.empty()) {
      transfer.headers.push_back("x-amz-security-token: " + credentials->session_token);
    }
  }
  return transfer;
}

std::optional<WebTransferResult> S3Bucket::Send(const std::string& key, const S3Query& query,
                                                const WebTransfer& transfer) {
  Access access = CurrentAccess();
  WebTransferResult response = PerformTransfer(Signed(access, key, query, transfer));
  if (const std::string region = response.Header("x-amz-bucket-region");
      !response.ok() && region != access.region && IsRegionName(region)) {
    access.region = region;
    response = PerformTransfer(Signed(access, key, query, transfer));
    const std::scoped_lock lock(mutex_);
    access_.value().region = region_of_bucket_ = region;
  }
  // A request that takes long, as finishing an upload does, can fail after its status was sent.
  pugi::xml_document document;
  if (!response.ok() || transfer.method == "POST") document.load_string(response.body.c_str());
  const pugi::xml_node complaint = document.child("Error");
  if (response.ok() && complaint.empty()) return response;

  const std::string_view code = complaint.child_value("Code");
  if (code == "NoSuchKey") return std::nullopt;
  const bool needs_credentials =
      code == "ExpiredToken" || code == "InvalidToken" || code == "TokenRefreshRequired" ||
      (response.status == 403 && !access.credentials && ShouldSearchForCredentialsAgain());
  if (needs_credentials) {
    const std::scoped_lock lock(mutex_);
    access_.value().found = 0;
  }
  const bool may_pass = response.ok() || response.status >= 500 || response.status == 429 ||
                        response.status == 409 || needs_credentials || code == "RequestTimeout" ||
                        code == "NoSuchUpload";
  throw Error(may_pass ? Code::kUnavailable : Code::kForbidden,
              fmt::format("s3://{}/{}: HTTP {} {:.100}: {:.500}", name_, key, response.status, code,
                          complaint.child_value("Message")),
              access.credentials || may_pass
                  ? ""
                  : "no AWS credentials were found; set AWS_ACCESS_KEY_ID and "
                    "AWS_SECRET_ACCESS_KEY, or AWS_PROFILE");
}

}  // namespace dsec::envspec
