// Writes the log of this process (base/log.h) to rotating files. The runner, the node and the
// gateway each have one.
//
// When NAME.log is full it becomes NAME.1.log, which becomes NAME.2.log, and the oldest lines are
// deleted. Only one process at a time may write to a log.

#pragma once

#include <memory>
#include <vector>

#include "base/log.h"
#include "base/os/file.h"

namespace dsec::inline base {

struct LogFileOptions {
  LogLevel least_level = LogLevel::kInfo;
  Bytes file_size = MiB(8);
  bool copies_to_stdout = false;  // For a container, whose runtime collects its output.

  // The level comes from DSEC_LOG_LEVEL. Throws kInvalid.
  static LogFileOptions FromEnvironment();
};

// The process's ScopedLogReceiver while this object exists. If the file cannot be written, as on a
// full disk, lines are dropped, and their number is logged once writing works again. It starts no
// thread.
class LogFile {
 public:
  // Lines wait in memory until Open is called. The values of environment variables that are named
  // like tokens, keys or passwords are hidden from now on.
  explicit LogFile(const LogFileOptions& options = LogFileOptions::FromEnvironment());
  LogFile(const LogFile&) = delete;
  LogFile& operator=(const LogFile&) = delete;
  ~LogFile();

  // Starts appending to `file`. The file and its folders are created if necessary, accessible only
  // to their owner. It never fails.
  void Open(const Path& file);

 private:
  class Writer;

  std::unique_ptr<Writer> writer_;
  ScopedLogReceiver destination_;
};

// The files that the log at `file` may have, oldest first.
std::vector<Path> FilesOfLog(const Path& file);

// Logs a message that the user is shown too. Its leading "warning:" or "error:" gives the level.
void LogNotice(std::string_view message);

}  // namespace dsec::inline base
