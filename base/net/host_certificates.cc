#include "base/net/host_certificates.h"

#include "base/process/child_process.h"

namespace dsec::inline base {

const std::optional<Path>& HostCertificateBundle() {
  static const std::optional<Path> kBundle = []() -> std::optional<Path> {
    for (const Path& file : {
             Path(Getenv("SSL_CERT_FILE")),
             Path("/etc/ssl/certs/ca-certificates.crt"),                 // Debian, Alpine, Arch
             Path("/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"),  // RHEL, Fedora
             Path("/etc/pki/tls/certs/ca-bundle.crt"),                   // Their older name
             Path("/etc/ssl/ca-bundle.pem"),                             // SUSE
             Path("/etc/ssl/cert.pem"),
         }) {
      if (std::error_code absent; is_regular_file(file, absent)) return absolute(file);
    }
    return std::nullopt;
  }();
  return kBundle;
}

}  // namespace dsec::inline base
