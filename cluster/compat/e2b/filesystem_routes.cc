// E2B's service `filesystem.Filesystem`: it describes, lists, creates, moves, removes and watches
// files and folders.

#include "base/fiber/fiber.h"
#include "cluster/compat/e2b/connect_protocol.h"
#include "cluster/compat/e2b/e2b_routes.h"

namespace dsec::cluster::e2b {
namespace {

// Every request of the service has some of these keys.
struct E2bFileRequest {
  std::string path;
  std::string destination;
  int depth = 1;
  bool recursive = false;
  std::string watcher;

  static void Fields(auto& self, auto&& field) {
    field("path", self.path);
    field("source", self.path);
    field("destination", self.destination);
    field("depth", self.depth);
    field("recursive", self.recursive);
    field("watcherId", self.watcher);
  }
};

// One call of the service, with its message parsed.
struct FilesystemCall {
  FilesystemCall(const E2bRequest& request, const std::string& message)
      : caller(request.caller()),
        user(request.user()),
        body(ParseMessage<E2bFileRequest>(message)) {}

  [[nodiscard]] std::string path() const { return caller.AbsolutePath(body.path, user); }
  [[nodiscard]] int64_t watcher() const { return ParseNumber<int64_t>(body.watcher).value_or(0); }

  SandboxCaller caller;
  std::string user;
  E2bFileRequest body;
};

// As in "drwxr-xr-x". E2B marks a link with a capital L.
std::string PermissionsTextOf(const FileEntry& entry) {
  std::string text = "-rwxrwxrwx";
  if (entry.kind == FileKind::kFolder) text[0] = 'd';
  if (entry.kind == FileKind::kLink) text[0] = 'L';
  for (size_t i = 1; i < text.size(); ++i) {
    if ((entry.mode & (01000U >> i)) == 0) text[i] = '-';
  }
  return text;
}

// The type of a link is that of its target, if it has one.
Json DescribeFileEntry(const FileEntry& entry) {
  const FileKind kind = entry.target_kind.value_or(entry.kind);
  const char* type = kind == FileKind::kFolder ? "FILE_TYPE_DIRECTORY" : "FILE_TYPE_FILE";
  Json described = {
      {"name", entry.path.substr(entry.path.rfind('/') + 1)},
      {"path", entry.path},
      {"type", kind == FileKind::kLink ? "FILE_TYPE_SYMLINK" : type},
      {"size", std::to_string(entry.size.count)},
      {"mode", entry.mode & 0777U},
      {"permissions", PermissionsTextOf(entry)},
      {"owner", entry.owner},
      {"group", entry.group},
      {"modifiedTime", FormatTimestamp(static_cast<double>(entry.modified_milliseconds) / 1000)}};
  if (entry.kind == FileKind::kLink)
    described.update({{"isSymlink", true}, {"symlinkTarget", entry.target}});
  return described;
}

FileEntry FileEntryAt(const FilesystemCall& call, const std::string& path) {
  FileList list = call.caller.Call(api::kListFiles, {.path = path, .depth = 0, .user = call.user});
  if (list.entries.empty()) throw Error(Code::kConflict, "the sandbox did not describe the file");
  return std::move(list.entries.front());
}

Json EntryReply(const FilesystemCall& call, const std::string& path) {
  return {{"entry", DescribeFileEntry(FileEntryAt(call, path))}};
}

Json StatE2bPath(const FilesystemCall& call) { return EntryReply(call, call.path()); }

Json ListE2bFolder(const FilesystemCall& call) {
  const ListFilesRequest request{call.path(), std::max(call.body.depth, 1), call.user};
  Json entries = Json::array();
  for (const FileEntry& entry : call.caller.Call(api::kListFiles, request).entries) {
    entries.push_back(DescribeFileEntry(entry));
  }
  return {{"entries", std::move(entries)}};
}

Json MakeE2bFolder(const FilesystemCall& call) {
  const std::string path = call.path();
  if (FileEntry entry; Succeeds([&] { entry = FileEntryAt(call, path); })) {
    if (entry.target_kind.value_or(entry.kind) != FileKind::kFolder) {
      throw Error(Code::kInvalid, "'" + path + "' exists, and is not a folder");
    }
    throw ConnectError("already_exists", 409, "the folder '" + path + "' exists already");
  }
  call.caller.Call(api::kPut, {.path = path, .kind = FileKind::kFolder, .user = call.user});
  return EntryReply(call, path);
}

Json MoveE2bPath(const FilesystemCall& call) {
  const std::string destination = call.caller.AbsolutePath(call.body.destination, call.user);
  call.caller.Call(api::kMove, {call.path(), destination, call.user});
  return EntryReply(call, destination);
}

Json RemoveE2bPath(const FilesystemCall& call) {
  if (call.body.path.empty()) throw Error(Code::kInvalid, "the path to remove is empty");
  call.caller.Call(api::kRemove, {call.path(), call.user});
  return Json::object();
}

int64_t StartE2bWatcher(const FilesystemCall& call) {
  return call.caller.Call(api::kWatch, {call.path(), call.body.recursive, call.user}).watcher;
}

std::vector<Json> TakeE2bFileEvents(const SandboxCaller& caller, int64_t watcher, Duration wait) {
  // In the order of FileEventKind.
  constexpr std::array kTypes = {"EVENT_TYPE_CREATE", "EVENT_TYPE_WRITE", "EVENT_TYPE_REMOVE",
                                 "EVENT_TYPE_RENAME", "EVENT_TYPE_CHMOD"};
  std::vector<Json> events;
  for (const FileEvent& event : caller.Call(api::kWatchEvents, {watcher, wait}).events) {
    events.push_back({{"name", event.path}, {"type", kTypes.at(static_cast<size_t>(event.kind))}});
  }
  return events;
}

Json CreateE2bWatcher(const FilesystemCall& call) {
  return {{"watcherId", std::to_string(StartE2bWatcher(call))}};
}

Json PollE2bWatcher(const FilesystemCall& call) {
  return {{"events", TakeE2bFileEvents(call.caller, call.watcher(), 0s)}};
}

Json RemoveE2bWatcher(const FilesystemCall& call) {
  call.caller.Call(api::kWatchEvents, {.watcher = call.watcher(), .stop = true});
  return Json::object();
}

// A watcher that lasts as long as its client's stream.
class FileEventStream {
 public:
  explicit FileEventStream(const FilesystemCall& call)
      : caller_(call.caller), watcher_(StartE2bWatcher(call)) {}
  FileEventStream(const FileEventStream&) = delete;
  FileEventStream& operator=(const FileEventStream&) = delete;

  ~FileEventStream() {
    if (IsCancelled()) return;
    // The sandbox may have ended.
    Succeeds([&] { caller_.Call(api::kWatchEvents, {.watcher = watcher_, .stop = true}); });
  }

  [[nodiscard]] std::vector<Json> Next() const {
    // It is short, because a sandbox has few watchers, and this one stays until the wait ends.
    constexpr Duration kWait = 2s;
    std::vector<Json> messages;
    for (Json& event : TakeE2bFileEvents(caller_, watcher_, kWait)) {
      messages.push_back({{"filesystem", std::move(event)}});
    }
    if (messages.empty()) messages.push_back({{"keepalive", Json::object()}});
    return messages;
  }

 private:
  SandboxCaller caller_;
  int64_t watcher_;
};

HttpResponse StreamE2bFileEvents(const E2bRequest& request) {
  const auto events = std::make_shared<FileEventStream>(
      FilesystemCall(request, ConnectMessageReader(request.http).Only()));
  return ConnectStreamResponse(request.http, {{"start", Json::object()}},
                               [events] { return events->Next(); });
}

auto AnsweringWith(Json (*answer)(const FilesystemCall&)) {
  return [answer](const E2bRequest& request) {
    return JsonResponse(200, answer(FilesystemCall(request, request.ReadBody())));
  };
}

}  // namespace

std::vector<E2bRoute> FilesystemRoutes() {
  return {{"POST", "/filesystem.Filesystem/Stat", AnsweringWith(StatE2bPath)},
          {"POST", "/filesystem.Filesystem/ListDir", AnsweringWith(ListE2bFolder)},
          {"POST", "/filesystem.Filesystem/MakeDir", AnsweringWith(MakeE2bFolder)},
          {"POST", "/filesystem.Filesystem/Move", AnsweringWith(MoveE2bPath)},
          {"POST", "/filesystem.Filesystem/Remove", AnsweringWith(RemoveE2bPath)},
          {"POST", "/filesystem.Filesystem/CreateWatcher", AnsweringWith(CreateE2bWatcher)},
          {"POST", "/filesystem.Filesystem/GetWatcherEvents", AnsweringWith(PollE2bWatcher)},
          {"POST", "/filesystem.Filesystem/RemoveWatcher", AnsweringWith(RemoveE2bWatcher)},
          {"POST", "/filesystem.Filesystem/WatchDir", StreamE2bFileEvents}};
}

}  // namespace dsec::cluster::e2b
