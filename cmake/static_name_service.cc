// Linked only into the static program. It makes glibc ignore the host's /etc/nsswitch.conf. That
// file names plug-ins such as `resolve`, `myhostname` and `sss`, which were built for the host's
// own glibc, and would crash a program that has another. The two sources below are built in.

#include <nss.h>

#include <initializer_list>

namespace {

[[gnu::constructor]] void UseBuiltInNameSources() {
  __nss_configure_lookup("hosts", "files dns");
  for (const char* database : {"passwd", "group", "services"}) {
    __nss_configure_lookup(database, "files");
  }
}

}  // namespace
