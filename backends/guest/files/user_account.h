// Looks up users in the sandbox's own /etc/passwd and /etc/group. The guest uses the result to run
// commands and access files as that user.

#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace dsec::guest {

struct UserAccount {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
  std::string home = "/root";
};

// `user` is a name or a uid, optionally followed by ":group". Throws kInvalid for an unknown name.
UserAccount FindAccount(const std::string& user);

// Maps each id in `database`, which is /etc/passwd or /etc/group, to its name.
std::map<uint32_t, std::string> ReadAccountNames(const std::string& database);

// While this object exists, the guest accesses files with the permissions of `account`.
class ScopedFileCredentials {
 public:
  explicit ScopedFileCredentials(const UserAccount& account);
  ScopedFileCredentials(const ScopedFileCredentials&) = delete;
  ScopedFileCredentials& operator=(const ScopedFileCredentials&) = delete;
  ~ScopedFileCredentials();

 private:
  bool changed_;
};

// Stops the sandbox's processes from tracing the guest, and has the kernel kill the guest when its
// parent dies. Call it again after any change of uid or gid, which resets both settings.
void ProtectGuestProcess();

}  // namespace dsec::guest
