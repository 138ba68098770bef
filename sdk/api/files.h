// The requests and replies that move files in and out of a sandbox, shared by the client, the node
// and the guest. Paths are relative to the sandbox's working directory, and files are accessed as
// the sandbox's user, unless a request names another `user`.

#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/codec/fields.h"
#include "base/units.h"

namespace dsec {

// A larger file takes several requests.
inline constexpr Bytes kLargestFilePiece = MiB(4);

enum class FileKind : uint8_t { kFile, kFolder, kLink, kOther };
constexpr auto Names(FileKind /*unused*/) { return std::array{"file", "folder", "link", "other"}; }

// Missing parents are created. Offset 0 replaces a file's content; a later one adds to it.
struct PutRequest {
  std::string path;
  FileKind kind = FileKind::kFile;
  std::string data;  // For a link, its target.
  uint64_t offset = 0;
  std::optional<uint32_t> mode;
  std::string user;  // If empty, the sandbox's user.

  static void Fields(auto& self, auto&& field) {
    field("path", self.path);
    field("kind", self.kind);
    field("data", Base64Field{self.data});
    field("offset", self.offset);
    field("mode", self.mode);
    field("user", self.user);
  }
};

struct GetRequest {
  std::string path;
  uint64_t offset = 0;
  std::optional<Bytes> limit;  // A larger file is refused.
  std::string user;

  static void Fields(auto& self, auto&& field) {
    field("path", self.path);
    field("offset", self.offset);
    field("limit", self.limit);
    field("user", self.user);
  }
};

struct FilePiece {
  std::string data;
  bool last = true;
  uint64_t inode = 0;  // It differs between two pieces if the file was replaced meanwhile.

  static void Fields(auto& self, auto&& field) {
    field("data", Base64Field{self.data});
    field("last", self.last);
    field("inode", self.inode);
  }
};

struct StatRequest {
  std::string path;

  static void Fields(auto& self, auto&& field) { field("path", self.path); }
};

// A link is described, not followed.
struct FileInfo {
  FileKind kind = FileKind::kOther;
  uint32_t mode = 0;
  Bytes size;
  std::string target;
  std::vector<std::string> names;  // For a folder, the names of its entries.

  static void Fields(auto& self, auto&& field) {
    field("kind", self.kind);
    field("mode", self.mode);
    field("size", self.size);
    field("target", self.target);
    field("names", self.names);
  }
};

struct ListFilesRequest {
  std::string path;
  int depth = 1;  // How many levels of a folder to list. With 0, only `path` itself is described.
  std::string user;

  static void Fields(auto& self, auto&& field) {
    field("path", self.path);
    field("depth", self.depth);
    field("user", self.user);
  }
};

struct FileEntry {
  std::string path;  // Absolute.
  FileKind kind = FileKind::kOther;
  uint32_t mode = 0;
  Bytes size;
  std::string owner;  // A name, or a number if the sandbox has no name for it. So is `group`.
  std::string group;
  int64_t modified_milliseconds = 0;  // Since 1970.
  std::string target;
  std::optional<FileKind> target_kind;  // For a link that leads somewhere.

  static void Fields(auto& self, auto&& field) {
    field("path", self.path);
    field("kind", self.kind);
    field("mode", self.mode);
    field("size", self.size);
    field("owner", self.owner);
    field("group", self.group);
    field("modified_milliseconds", self.modified_milliseconds);
    field("target", self.target);
    field("target_kind", self.target_kind);
  }
};

// A folder comes before its content. Links beneath the listed folder are not followed.
struct FileList {
  std::vector<FileEntry> entries;

  static void Fields(auto& self, auto&& field) { field("entries", self.entries); }
};

// Renames a file or a folder. Missing parents of `destination` are created.
struct MoveRequest {
  std::string source;
  std::string destination;
  std::string user;

  static void Fields(auto& self, auto&& field) {
    field("source", self.source);
    field("destination", self.destination);
    field("user", self.user);
  }
};

// Removes a file, or a folder with its content. A missing path is no error.
struct RemoveRequest {
  std::string path;
  std::string user;

  static void Fields(auto& self, auto&& field) {
    field("path", self.path);
    field("user", self.user);
  }
};

// Starts to collect the changes in a folder.
struct WatchRequest {
  std::string path;
  bool recursive = false;
  std::string user;

  static void Fields(auto& self, auto&& field) {
    field("path", self.path);
    field("recursive", self.recursive);
    field("user", self.user);
  }
};

struct WatchStarted {
  int64_t watcher = 0;

  static void Fields(auto& self, auto&& field) { field("watcher", self.watcher); }
};

// Takes a watcher's events. It does not resume a paused sandbox.
struct WatchEventsRequest {
  int64_t watcher = 0;
  Duration wait{};    // How long to wait for an event.
  bool stop = false;  // Removes the watcher instead.

  static void Fields(auto& self, auto&& field) {
    field("watcher", self.watcher);
    field("wait", self.wait);
    field("stop", self.stop);
  }
};

// A rename gives kMovedAway for the old path, and kCreated for the new one.
enum class FileEventKind : uint8_t { kCreated, kWritten, kRemoved, kMovedAway, kAttributesChanged };
constexpr auto Names(FileEventKind /*unused*/) {
  return std::array{"created", "written", "removed", "moved_away", "attributes_changed"};
}

struct FileEvent {
  std::string path;  // Relative to the watched folder.
  FileEventKind kind = FileEventKind::kCreated;

  static void Fields(auto& self, auto&& field) {
    field("path", self.path);
    field("kind", self.kind);
  }
};

struct FileEventList {
  std::vector<FileEvent> events;

  static void Fields(auto& self, auto&& field) { field("events", self.events); }
};

}  // namespace dsec
