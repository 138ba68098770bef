#include "base/net/web_tls.h"

#include <curl/curl.h>

#include "base/net/host_certificates.h"

namespace dsec::inline base {
namespace {

void SetPemOption(CURL* easy, CURLoption option, std::string pem) {
  if (pem.empty()) return;
  curl_blob blob{.data = pem.data(), .len = pem.size(), .flags = CURL_BLOB_COPY};
  curl_easy_setopt(easy, option, &blob);
}

}  // namespace

void WebTlsOptions::ApplyTo(void* easy) const {
  if (!authorities.empty()) {
    curl_easy_setopt(easy, CURLOPT_CAINFO, nullptr);
    curl_easy_setopt(easy, CURLOPT_CAPATH, nullptr);
  } else if (const auto& bundle = HostCertificateBundle()) {
    curl_easy_setopt(easy, CURLOPT_CAINFO, bundle->c_str());
  }
  SetPemOption(easy, CURLOPT_CAINFO_BLOB, authorities);
  SetPemOption(easy, CURLOPT_SSLCERT_BLOB, client_certificates);
  SetPemOption(easy, CURLOPT_SSLKEY_BLOB, client_key);
  if (trusts_any_server) {
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, 0L);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, 0L);
  }
}

}  // namespace dsec::inline base
