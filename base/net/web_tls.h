// The TLS settings of a request through libcurl, which WebClient and PerformTransfer share.

#pragma once

#include <string>

namespace dsec::inline base {

// Certificates and keys are in PEM.
struct WebTlsOptions {
  std::string authorities;  // If not empty, they are trusted instead of the host's.
  bool trusts_any_server = false;
  std::string client_certificates;
  std::string client_key;

  // `easy` is a libcurl handle.
  void ApplyTo(void* easy) const;
};

}  // namespace dsec::inline base
