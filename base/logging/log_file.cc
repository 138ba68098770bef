#include "base/logging/log_file.h"

#include <fcntl.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/rotating_file_sink.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>

#include <fmt/format.h>

#include "base/codec/fields.h"
#include "base/logging/log_line.h"
#include "base/logging/log_throttle.h"
#include "base/process/child_process.h"
#include "base/text.h"

namespace dsec::inline base {
namespace {

using RotatingSink = spdlog::sinks::rotating_file_sink_st;

constexpr size_t kOlderLogFiles = 2;
constexpr size_t kMostLinesBeforeOpening = 2000;
// spdlog sleeps when it cannot open a file, so that is not tried for every line.
constexpr Duration kTimeBeforeReopening = 1s;

void HideSecretsOfEnvironment() {
  for (const auto& [name, value] : CurrentEnvironment()) {
    const std::string lower = Lower(name);
    const auto is_named = [&](const char* ending) { return lower.ends_with(ending); };
    if (std::ranges::any_of(std::array{"token", "key", "secret", "password"}, is_named)) {
      HideInLog(value);
    }
  }
}

// A full disk or a power cut may have left half a line at the end of `file`.
void EndUnfinishedLine(const Path& file) {
  const Fd log = Open(file, O_RDWR | O_CREAT | O_APPEND);
  const off_t size = Stat(log.get()).st_size;
  char last = '\n';
  if (size > 0) ReadAt(log.get(), size - 1, {&last, 1});
  if (last != '\n') WriteAll(log.get(), "\n");
}

std::unique_ptr<RotatingSink> OpenRotatingSink(const Path& file, Bytes file_size) {
  MakeFolders(file.parent_path());
  EndUnfinishedLine(file);
  spdlog::file_event_handlers handlers;
  handlers.after_open = [](const spdlog::filename_t& /*name*/, std::FILE* opened) {
    fcntl(fileno(opened), F_SETFD, FD_CLOEXEC);
    fchmod(fileno(opened), 0600);
  };
  auto sink = std::make_unique<RotatingSink>(file.native(), file_size.count, kOlderLogFiles,
                                             /*rotate_on_open=*/false, handlers);
  sink->set_formatter(std::make_unique<spdlog::pattern_formatter>("%v"));
  return sink;
}

}  // namespace

class LogFile::Writer {
 public:
  explicit Writer(const LogFileOptions& options) : options_(options) {}
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer() {
    reopen_at_ = {};
    for (const LogEntry& count : throttle_.EndPeriod()) Write(FormatLogLine(UnixTime(), count));
  }

  void Receive(const LogEntry& entry) {
    if (entry.level < options_.least_level) return;
    const std::lock_guard lock(mutex_);
    for (const LogEntry& admitted : throttle_.Admit(entry, Clock::now())) {
      Write(FormatLogLine(UnixTime(), admitted));
    }
  }

  void Open(const Path& file) {
    const std::lock_guard lock(mutex_);
    file_ = file;
    for (std::string& line : std::exchange(waiting_, {})) Write(std::move(line));
  }

 private:
  void Write(std::string line) {
    if (file_.empty() && waiting_.size() < kMostLinesBeforeOpening) {
      waiting_.push_back(std::move(line));
    } else if (file_.empty() || Clock::now() < reopen_at_) {
      ++dropped_lines_;
    } else if (!Succeeds([&] { WriteToFile(line); })) {
      ++dropped_lines_;
      sink_.reset();
      reopen_at_ = After(kTimeBeforeReopening);
    }
  }

  void WriteToFile(const std::string& line) {
    if (!sink_) sink_ = OpenRotatingSink(file_, options_.file_size);
    if (dropped_lines_ > 0) {
      Append(FormatLogLine(
          UnixTime(), {.level = LogLevel::kWarning,
                       .message = fmt::format("lines that could not be written to this log: {}",
                                              dropped_lines_)}));
      dropped_lines_ = 0;
    }
    Append(line);
  }

  void Append(const std::string& line) {
    sink_->log({"", spdlog::level::info, line});
    sink_->flush();
    if (options_.copies_to_stdout) WriteAll(STDOUT_FILENO, line + "\n");
  }

  LogFileOptions options_;
  std::mutex mutex_;
  LogThrottle throttle_;
  Path file_;
  std::vector<std::string> waiting_;
  std::unique_ptr<RotatingSink> sink_;
  Deadline reopen_at_;
  int64_t dropped_lines_ = 0;
};

LogFileOptions LogFileOptions::FromEnvironment() {
  const std::string name = Lower(Getenv("DSEC_LOG_LEVEL"));
  if (name.empty()) return {};
  if (const std::optional<LogLevel> level = EnumNamed<LogLevel>(name)) return {*level};
  throw Error(Code::kInvalid, fmt::format("DSEC_LOG_LEVEL: there is no level '{}'", name),
              Suggest(name, AllNames<LogLevel>()));
}

LogFile::LogFile(const LogFileOptions& options)
    : writer_(std::make_unique<Writer>(options)),
      destination_([this](const LogEntry& entry) { writer_->Receive(entry); }) {
  HideSecretsOfEnvironment();
}

LogFile::~LogFile() = default;

void LogFile::Open(const Path& file) { writer_->Open(file); }

std::vector<Path> FilesOfLog(const Path& file) {
  std::vector<Path> files;
  for (size_t age = kOlderLogFiles + 1; age-- > 0;) {
    files.emplace_back(RotatingSink::calc_filename(file.native(), age));
  }
  return files;
}

void LogNotice(std::string_view message) {
  LogLevel level = LogLevel::kInfo;
  if (ConsumePrefix(message, "warning: ")) level = LogLevel::kWarning;
  if (ConsumePrefix(message, "error: ")) level = LogLevel::kError;
  Log(level, message);
}

}  // namespace dsec::inline base
