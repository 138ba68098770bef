#include "envspec/import/libgit2.h"

#include "base/error.h"
#include "base/net/host_certificates.h"

namespace dsec::envspec {

void InitLibgit2() {
  [[maybe_unused]] static const bool kStarted = [] {
    CheckGitResult(git_libgit2_init());
    // The owner check protects against hooks and filters, which libgit2 never runs. The check would
    // only stop root from reading the repository of the user who ran sudo.
    git_libgit2_opts(GIT_OPT_SET_OWNER_VALIDATION, 0);
    // Ignore the host's git config: settings such as core.autocrlf would change a commit's layer.
    for (const auto level :
         {GIT_CONFIG_LEVEL_SYSTEM, GIT_CONFIG_LEVEL_XDG, GIT_CONFIG_LEVEL_GLOBAL}) {
      git_libgit2_opts(GIT_OPT_SET_SEARCH_PATH, level, "");
    }
    if (const auto& bundle = HostCertificateBundle()) {
      git_libgit2_opts(GIT_OPT_SET_SSL_CERT_LOCATIONS, bundle->c_str(), nullptr);
    }
    return true;
  }();
}

void CheckGitResult(int result) {
  if (result >= 0) return;
  const git_error* cause = git_error_last();
  throw Error(Code::kInvalid, cause != nullptr ? cause->message : "libgit2 failed");
}

}  // namespace dsec::envspec
