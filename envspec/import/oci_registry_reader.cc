// The OciReader for a registry.

#include <fcntl.h>

#include <algorithm>

#include <fmt/format.h>

#include "base/defer.h"
#include "base/fiber/backoff.h"
#include "base/fiber/dedicated_thread.h"
#include "envspec/import/oci_reader.h"
#include "envspec/oci/registry_session.h"
#include "sdk/config/site_config.h"

namespace dsec::envspec {
namespace {

constexpr const char* kRegistryHint =
    "log in with `docker login`, `podman login` or `skopeo login`, or name a mirror under "
    "[mirrors] in config.toml";
constexpr const char* kUnreachableRegistryHint =
    "check that this machine can reach the registry, or name a mirror under [mirrors] in "
    "config.toml";
constexpr const char* kAcceptedManifests =
    "Accept: application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, "
    "application/vnd.docker.distribution.manifest.v2+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json";
constexpr size_t kConcurrentBlobDownloads = 4;
constexpr int kMostRegistryFailures = 4;

// The part of a blob that has arrived. A download that is cut off goes on from there.
struct PartialBlob {
  Fd file;
  uint64_t size = 0;
  Hasher hasher;
};

class OciRegistryReader final : public OciReader {
 public:
  OciRegistryReader(const BuildSession& session, const OciImageSource& source)
      : session_(session),
        location_(source.location),
        registry_(
            RegistryRepository::Parse(source.WithoutVersion()).AsConfiguredIn(session.home())) {
    if (const auto build = ReadConfig(session.home(), "build")) {
      build->Read("registry_wait", longest_wait_, &Toml::Time);
    }
  }

  std::string ReadNamedManifest() override {
    if (const size_t at = location_.find('@'); at != std::string::npos) {
      return ReadManifest({location_.substr(at + 1)});
    }
    return FetchManifest(location_.substr(location_.rfind(':') + 1));
  }

  std::string ReadManifest(const Digest& manifest) override {
    std::string text = FetchManifest("sha256:" + HexOf(manifest));
    RequireOciDigest(manifest, DigestOf(text));
    return text;
  }

  void SaveBlobs(const std::vector<OciDescriptor>& blobs, const Path& folder) override {
    FiberGroup downloads;
    for (const OciDescriptor& blob : blobs) {
      downloads.Join(kConcurrentBlobDownloads - 1);
      downloads.Spawn([&] { SaveBlob(blob, folder / HexOf(blob.digest)); });
    }
    downloads.Join();
  }

 private:
  std::string FetchManifest(const std::string& reference) {
    return Fetch([&] {
      return WebTransfer{.url = "manifests/" + reference, .headers = {kAcceptedManifests}};
    });
  }

  void SaveBlob(const OciDescriptor& blob, const Path& file) {
    PartialBlob saved{.file = Open(file, O_WRONLY | O_CREAT | O_TRUNC)};
    const auto keep = [&](std::string_view piece) {
      if (saved.size + piece.size() > blob.size) {
        throw Error(Code::kInvalid, blob.digest.text + " is larger than its manifest says");
      }
      WriteAt(saved.file.get(), saved.size, piece);
      saved.hasher.Add(piece);
      saved.size += piece.size();
    };
    uint64_t resumed_at = 0;
    Fetch([&] {
      WebTransfer transfer{.url = "blobs/" + blob.digest.text, .sink = keep};
      // If going on brought nothing, the server may not know ranges, so the next try starts again.
      if (saved.size == resumed_at || saved.size == blob.size) {
        saved.size = 0;
        saved.hasher = Hasher();
      }
      resumed_at = saved.size;
      if (resumed_at > 0) transfer.range = {resumed_at, blob.size - resumed_at};
      return transfer;
    });
    RequireOciDigest(blob.digest, saved.hasher.Finish());
  }

  // Sends `transfer` from another thread, and stops it if this fiber is cancelled.
  WebTransferResult Send(WebTransfer transfer) {
    std::atomic<bool> is_cancelled = false;
    transfer.is_cancelled = &is_cancelled;
    transfer.follows_redirects = true;
    transfer.longest_stall = 1min;  // A caching registry may first fetch the whole blob itself.
    WebTransferResult response;
    FiberGroup sending;
    const Defer stop([&] { is_cancelled = true; });
    sending.Spawn(
        [&] { response = RunOnDedicatedThread([&] { return registry_.Send(transfer); }); });
    sending.Join();
    return response;
  }

  // Returns the body of a success. `describe` gives the transfer for each try.
  std::string Fetch(const std::function<WebTransfer()>& describe) {
    const Deadline give_up = After(longest_wait_);
    Backoff after_failure(200ms, 5s);
    Backoff after_rate_limit(2s, 10min);
    for (int failures = 0;;) {
      Duration retry_after{};
      Error failure;
      try {
        WebTransferResult response = Send(describe());
        if (response.ok()) return std::move(response.body);
        retry_after = response.retry_after;
        throw RegistryError(response);
      } catch (const Error& error) {
        failure = error;
      }
      if (failure.code() == Code::kBusy) {
        WaitForRateLimit(failure, std::max(retry_after, after_rate_limit.Next()), give_up);
      } else if (failure.code() == Code::kUnavailable && ++failures < kMostRegistryFailures) {
        after_failure.Sleep();
      } else {
        const bool is_ours = failure.code() == Code::kInternal;  // Such as a full disk.
        const char* hint =
            failure.code() == Code::kUnavailable ? kUnreachableRegistryHint : kRegistryHint;
        throw Error(is_ours ? Code::kInternal : Code::kInvalid, failure.message(),
                    is_ours || !failure.hint().empty() ? failure.hint() : hint);
      }
    }
  }

  void WaitForRateLimit(const Error& failure, Duration least, Deadline give_up) const {
    const Duration pause = std::chrono::ceil<std::chrono::seconds>(least);
    if (After(pause) > give_up) throw Error(Code::kUnavailable, failure.message(), kRegistryHint);
    session_.ReportProgress(
        fmt::format("{}: the registry's rate limit is reached; trying again in {}. To avoid it, {}",
                    location_, Format(pause), kRegistryHint));
    SleepFor(pause);
  }

  const BuildSession& session_;
  std::string location_;
  RegistrySession registry_;
  Duration longest_wait_ = 6h;  // The period over which Docker Hub counts requests.
};

}  // namespace

std::unique_ptr<OciReader> OpenOciRegistry(const BuildSession& session,
                                           const OciImageSource& source) {
  return std::make_unique<OciRegistryReader>(session, source);
}

}  // namespace dsec::envspec
