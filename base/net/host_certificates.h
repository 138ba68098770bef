// Finds the certificate authorities that this machine trusts. TLS libraries only know the path of
// the distribution that built them, which is wrong wherever the static program is copied to.

#pragma once

#include <optional>

#include "base/os/file.h"

namespace dsec::inline base {

// The PEM file that SSL_CERT_FILE names, or else the distribution's bundle, if there is one.
const std::optional<Path>& HostCertificateBundle();

}  // namespace dsec::inline base
