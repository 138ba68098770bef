#pragma once

#include <string>
#include <vector>

#include "envspec/spec.h"

namespace dsec {

// A minimal Debian root, by mmdebstrap. Its content lives in `scratch`.
Tree BootstrapDebian(const DebianSource& source, const Path& scratch);
// Only the files of the source's packages and of those that they need. Nothing is installed.
Tree ExtractDebian(const DebianSource& source, const Path& scratch);

// The apt source lines for `suite`, from the host's "LABEL CODENAME COMPONENT URI" lines. The
// host's update and security archives come along if they are for the same suite.
std::vector<std::string> SourcesLikeHost(std::string_view suite, std::string_view host_targets);

// Installs `packages` in a sandbox that has apt, and leaves no downloads behind.
Command InstallPackages(const std::vector<std::string>& packages);

}  // namespace dsec
