#include "envspec/remote/shared_store.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "base/codec/digest.h"
#include "base/defer.h"
#include "base/error.h"
#include "base/fiber/backoff.h"
#include "base/net/url.h"
#include "base/text.h"
#include "envspec/remote/store_kinds.h"

namespace dsec::envspec {
namespace {

constexpr Bytes kLargestWholeFile = GiB(1);

class FolderSharedStore final : public SharedStore {
 public:
  explicit FolderSharedStore(Path root) : root_(std::move(root)) {}

  std::optional<std::string> Get(const std::string& path, std::optional<ByteRange> range) override {
    const Fd file(open((root_ / path).c_str(), O_RDONLY | O_CLOEXEC));
    if (!file && errno == ENOENT) return std::nullopt;
    return RethrowAsUnavailable([&] {
      Check(file.get(), "read", (root_ / path).native());
      if (!range) return ReadAll(file.get(), kLargestWholeFile);
      std::string bytes(range->size, '\0');
      bytes.resize(ReadAt(file.get(), range->offset, bytes));
      return bytes;
    });
  }

  // The first try fails if someone else removes the folder just then.
  void Put(const std::string& path, const Fd& file) override {
    RetryWhileUnavailable([&] { Write(path, file); });
  }

  void Remove(const std::string& path) override {
    RethrowAsUnavailable([&] { RemoveTree(root_ / path); });
    rmdir((root_ / path).parent_path().c_str());
  }

  std::vector<SharedFile> List(const std::string& folder) override {
    std::vector<SharedFile> files;
    for (const std::string& name :
         RethrowAsUnavailable([&] { return ListFolder(root_ / folder); })) {
      const std::string path = Path(folder) / name;
      struct stat status{};
      if (stat((root_ / path).c_str(), &status) != 0) {
        if (errno == ENOENT) continue;
        throw Error(Code::kUnavailable, SystemError("read", (root_ / path).native()).message());
      }
      if (S_ISDIR(status.st_mode)) {
        std::ranges::move(List(path), std::back_inserter(files));
      } else {
        files.push_back({path, Bytes{static_cast<uint64_t>(status.st_size)},
                         static_cast<double>(status.st_mtime)});
      }
    }
    return files;
  }

 private:
  template <class Body>
  static std::invoke_result_t<Body> RethrowAsUnavailable(const Body& body) {
    try {
      return body();
    } catch (const Error& error) {
      throw Error(Code::kUnavailable, error.message());
    }
  }

  // Other users must be able to read the file, so only the umask restricts its mode.
  void Write(const std::string& path, const Fd& file) const {
    const Path draft = (root_ / path).replace_filename(".draft-" + RandomHex(16));
    const Defer remove([&] { unlink(draft.c_str()); });
    RethrowAsUnavailable([&] {
      MakeFolders(draft.parent_path(), 0777);
      const Fd copy = Open(draft, O_WRONLY | O_CREAT | O_EXCL, 0666);
      for (off_t at = 0; Check(sendfile(copy.get(), file.get(), &at, MiB(64).count), "write",
                               draft.native()) > 0;) {
      }
      Check(fsync(copy.get()), "sync", draft.native());
      return Check(::rename(draft.c_str(), (root_ / path).c_str()), "rename", draft.native());
    });
  }

  Path root_;
};

class HttpSharedStore final : public SharedStore {
 public:
  explicit HttpSharedStore(std::string url) : url_(std::move(url)) {
    if (!url_.ends_with('/')) url_ += '/';
  }

  std::optional<std::string> Get(const std::string& path, std::optional<ByteRange> range) override {
    std::string bytes;
    const bool found = Download(url_ + EscapeUrlPath(path), range, AppendStoreFileTo(bytes));
    return found ? std::optional(std::move(bytes)) : std::nullopt;
  }

  void Put(const std::string& path, const Fd& file) override {
    RetryWhileUnavailable([&] { Upload(url_ + EscapeUrlPath(path), file); });
  }

  void Remove(const std::string& path) override { DeleteUrl(url_ + EscapeUrlPath(path)); }

  std::vector<SharedFile> List(const std::string& /*folder*/) override {
    throw Error(Code::kUnsupported, "a web server cannot list the files of a store",
                "run this on the server, with its folder in DSEC_STORE");
  }

 private:
  std::string url_;
};

std::shared_ptr<SharedStore> MakeStoreWithLogin(std::string_view location) {
  if (ConsumePrefix(location, "s3://")) return MakeS3Store(location);
  if (ConsumePrefix(location, "oci://")) return MakeRegistryStore(location, false);
  if (ConsumePrefix(location, "oci+http://")) return MakeRegistryStore(location, true);
  throw Error(
      Code::kInvalid,
      "DSEC_STORE must be a folder, or a URL that begins with s3://, oci://, http:// or https://");
}

}  // namespace

ByteSink AppendStoreFileTo(std::string& bytes) {
  return [&bytes](std::string_view piece) {
    bytes += piece;
    if (bytes.size() > kLargestWholeFile.count) {
      throw Error(Code::kUnavailable, "a file of the shared store is too large");
    }
  };
}

void RetryWhileUnavailable(const std::function<void()>& body) {
  Backoff backoff(50ms, 2s);
  for (int tries = 1;; ++tries, backoff.Sleep()) {
    try {
      body();
      return;
    } catch (const Error& error) {
      const bool may_pass = error.code() == Code::kUnavailable || error.code() == Code::kBusy;
      if (!may_pass || tries == kFetchTries) throw;
    }
  }
}

bool FetchFromEither(const std::function<bool()>& first, const std::function<bool()>& second) {
  try {
    if (first()) return true;
  } catch (const Error& error) {
    if (!second()) throw;
    LogIgnoredFailure("read from the shared store", error);
    return true;
  }
  return second();
}

bool StoreReader::Has(const std::string& path) {
  bool is_there = false;
  RetryWhileUnavailable([&] { is_there = Get(path, ByteRange{0, 1}).has_value(); });
  return is_there;
}

std::optional<std::string> StoreReader::Get(const std::string& path) {
  std::optional<std::string> bytes;
  RetryWhileUnavailable([&] { bytes = Get(path, std::nullopt); });
  return bytes;
}

std::shared_ptr<SharedStore> SharedStore::At(const std::string& location) {
  if (HasWebScheme(location)) return std::make_shared<HttpSharedStore>(location);
  if (location.starts_with('/')) return std::make_shared<FolderSharedStore>(location);
  // Each layer asks for its store, and they should not each log in.
  static std::mutex mutex;
  static std::map<std::string, std::shared_ptr<SharedStore>> opened;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<SharedStore>& store = opened[location];
  if (!store) store = MakeStoreWithLogin(location);
  return store;
}

}  // namespace dsec::envspec
