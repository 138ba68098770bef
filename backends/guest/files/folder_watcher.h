// Collects the changes in one folder of the sandbox, with inotify, until the node takes them. The
// guest's request loop (guest_server.cc) owns these.

#pragma once

#include <poll.h>
#include <sys/inotify.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "backends/guest/files/user_account.h"
#include "base/error.h"
#include "base/os/fd.h"
#include "sdk/api/files.h"

namespace dsec::guest {

class FolderWatcher {
 public:
  // `request.path` is absolute. The watcher sees only the folders that `account` may read.
  FolderWatcher(const WatchRequest& request, UserAccount account);

  // Throws if events were lost, once the earlier ones have been taken.
  FileEventList TakeEvents();
  void Close();

  // For the event loop, which polls what Watch adds, and then calls Pump.
  void Watch(std::vector<pollfd>& fds) const;
  void Pump();

  [[nodiscard]] bool has_news() const { return !inotify_ || !events_.empty(); }

 private:
  enum class ExistingFiles : uint8_t { kIgnore, kReportAsCreated };

  // `folder` is relative to the watched folder, and is empty or ends with a slash.
  void AddFolder(const std::string& folder, ExistingFiles existing);
  void AddSubfolder(const std::string& path, ExistingFiles existing);
  void RemoveFoldersFrom(const std::string& folder);
  void Handle(const inotify_event& event, const std::string& name);
  void Record(const std::string& path, FileEventKind kind);

  std::string root_;
  bool is_recursive_;
  UserAccount account_;
  Fd inotify_;
  std::map<int, std::string> folders_;  // By watch descriptor.
  std::vector<FileEvent> events_;
  size_t size_of_events_ = 0;
  std::optional<Error> failure_;
};

}  // namespace dsec::guest
