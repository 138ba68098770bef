// The sandbox's users, from its own /etc/passwd and /etc/group.

#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace dsec::guest {

struct Account {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
  std::string home = "/root";
};

// `user` is a name or a number, perhaps with ":group". Throws kInvalid if there is none such.
Account FindAccount(const std::string& user);

// While it lives, the guest reaches files with the rights of `account`.
class ActingAs {
 public:
  explicit ActingAs(const Account& account);
  ActingAs(const ActingAs&) = delete;
  ActingAs& operator=(const ActingAs&) = delete;
  ~ActingAs();

 private:
  bool changed_;
};

// Shields the guest from its sandbox and ties it to its parent. Any change of ids undoes both.
void GuardSelf();

}  // namespace dsec::guest
