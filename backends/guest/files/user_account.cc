#include "backends/guest/files/user_account.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>

#include <algorithm>
#include <csignal>

#include "backends/guest/files/file_operations.h"
#include "base/error.h"
#include "base/text.h"

namespace dsec::guest {
namespace {

using AccountRecord = std::vector<std::string_view>;

// A static program cannot use getpwnam and the like, which load NSS libraries from the image.
std::string ReadAccountFile(const std::string& path) {
  std::string text;
  Succeeds([&] { text = ReadAll(OpenRegular(path, O_RDONLY).get(), MiB(4)); });
  return text;
}

std::vector<AccountRecord> SplitAccountRecords(const std::string& database, size_t fields) {
  std::vector<AccountRecord> lines;
  for (const std::string_view text : Words(database, "\n")) {
    if (AccountRecord line = Split(text, ':'); line.size() >= fields)
      lines.push_back(std::move(line));
  }
  return lines;
}

uint32_t ParseAccountId(std::string_view text, std::string_view what) {
  if (const auto id = ParseNumber<int32_t>(text); id && *id >= 0) return *id;
  throw Error(Code::kInvalid, "there is no " + std::string(what) + " '" + std::string(text) + "'");
}

// A sandbox's id map is one range from 0. Only a node without root has a short one.
void RequireMappedIds(const UserAccount& account) {
  const uint32_t largest = std::max(account.uid, account.gid);
  if (largest <= UINT16_MAX) return;
  const std::string map = ReadFile("/proc/self/uid_map");
  const uint32_t count = ParseNumber<uint32_t>(Words(map).at(2)).value_or(0);
  if (largest < count) return;
  throw Error(Code::kInvalid,
              "nothing can run as the id " + std::to_string(largest) +
                  " here: a sandbox's ids go up to " + std::to_string(count - 1),
              "give the node's user a larger range in /etc/subuid and /etc/subgid");
}

}  // namespace

UserAccount FindAccount(const std::string& user) {
  if (user == "root" || user == "0") return {};
  const AccountRecord wanted = Split(user, ':');
  const std::string passwd = ReadAccountFile("/etc/passwd");
  const std::vector<AccountRecord> users = SplitAccountRecords(passwd, 6);
  const auto known = std::ranges::find_if(users, [&](const AccountRecord& line) {
    return line[0] == wanted[0] || line[2] == wanted[0];
  });

  UserAccount account{.home = "/"};
  account.uid = ParseAccountId(known == users.end() ? wanted[0] : (*known)[2], "user");
  if (known != users.end()) {
    account.gid = ParseAccountId((*known)[3], "group");
    account.home = (*known)[5];
  }
  std::string_view group = wanted.size() > 1 ? wanted[1] : "";
  const std::string groups = ReadAccountFile("/etc/group");
  for (const AccountRecord& line : SplitAccountRecords(groups, 4)) {
    if (!group.empty() && line[0] == group) group = line[2];
    // As with an OCI image's User, an explicit group means no supplementary groups.
    if (group.empty() && known != users.end() &&
        std::ranges::count(Split(line[3], ','), (*known)[0]) > 0) {
      account.groups.push_back(ParseAccountId(line[2], "group"));
    }
  }
  if (!group.empty()) account.gid = ParseAccountId(group, "group");
  RequireMappedIds(account);
  return account;
}

std::map<uint32_t, std::string> ReadAccountNames(const std::string& database) {
  std::map<uint32_t, std::string> names;
  const std::string text = ReadAccountFile(database);
  for (const AccountRecord& line : SplitAccountRecords(text, 3)) {
    if (const auto id = ParseNumber<uint32_t>(line[2])) names.emplace(*id, line[0]);
  }
  return names;
}

ScopedFileCredentials::ScopedFileCredentials(const UserAccount& account)
    : changed_(account.uid != 0 || account.gid != 0) {
  if (!changed_) return;
  setgroups(account.groups.size(), account.groups.data());
  setfsgid(account.gid);
  setfsuid(account.uid);
  ProtectGuestProcess();
}

ScopedFileCredentials::~ScopedFileCredentials() {
  if (!changed_) return;
  setfsuid(0);
  setfsgid(0);
  setgroups(0, nullptr);
  ProtectGuestProcess();
}

void ProtectGuestProcess() {
  // Otherwise root in the sandbox could take over the channel through /proc/1/fd or ptrace.
  prctl(PR_SET_DUMPABLE, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
}

}  // namespace dsec::guest
