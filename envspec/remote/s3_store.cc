// The shared store in a bucket of S3. Each file is the object whose key is the prefix and its path.

#include <algorithm>
#include <sstream>

#include <fmt/format.h>
#include <pugixml.hpp>

#include "base/codec/iso_time.h"
#include "base/error.h"
#include "base/fiber/parallel.h"
#include "base/text.h"
#include "envspec/remote/s3_bucket.h"
#include "envspec/remote/store_kinds.h"

namespace dsec::envspec {
namespace {

constexpr Bytes kSmallestUploadPart = MiB(16);
constexpr uint64_t kMostUploadParts = 10000;  // S3's own limit.
constexpr size_t kConcurrentUploadParts = 4;

class S3Store final : public SharedStore {
 public:
  S3Store(std::string bucket, std::string prefix)
      : bucket_(std::move(bucket)), prefix_(std::move(prefix)) {}

  std::optional<std::string> Get(const std::string& path, std::optional<ByteRange> range) override {
    std::string bytes;
    if (!bucket_.Send(prefix_ + path, {}, {.range = range, .sink = AppendStoreFileTo(bytes)})) {
      return std::nullopt;
    }
    return bytes;
  }

  void Put(const std::string& path, const Fd& file) override {
    const FilePart whole = FilePart::WholeOf(file.get());
    if (whole.range.size > kSmallestUploadPart.count) {
      UploadInParts(prefix_ + path, whole);
    } else {
      SendWithRetries(prefix_ + path, {}, {.method = "PUT", .body = whole});
    }
  }

  void Remove(const std::string& path) override {
    RetryWhileUnavailable([&] { bucket_.Send(prefix_ + path, {}, {.method = "DELETE"}); });
  }

  std::vector<SharedFile> List(const std::string& folder) override {
    std::vector<SharedFile> files;
    for (S3Query query = {{"list-type", "2"}, {"prefix", prefix_ + folder + "/"}};;) {
      const pugi::xml_document page = ParseAnswer(SendWithRetries("", query, {}));
      const pugi::xml_node listing = page.child("ListBucketResult");
      if (listing.empty()) throw Error(Code::kUnavailable, "the bucket's listing is malformed");
      for (const pugi::xml_node object : listing.children("Contents")) {
        const std::string key = object.child_value("Key");
        if (key.ends_with('/') || !key.starts_with(query["prefix"])) continue;
        files.push_back(
            {.path = key.substr(prefix_.size()),
             .size = Bytes{object.child("Size").text().as_ullong()},
             .modified = ParseIsoTime(object.child_value("LastModified")).value_or(UnixTime())});
      }
      if (!listing.child("IsTruncated").text().as_bool()) return files;
      const std::string next = listing.child_value("NextContinuationToken");
      if (next.empty() || std::exchange(query["continuation-token"], next) == next) {
        throw Error(Code::kUnavailable, "the bucket's listing stops before its end");
      }
    }
  }

 private:
  static pugi::xml_document ParseAnswer(const WebTransferResult& response) {
    pugi::xml_document document;
    if (!document.load_string(response.body.c_str())) {
      throw Error(Code::kUnavailable, "the S3 server's answer is not XML");
    }
    return document;
  }

  WebTransferResult SendWithRetries(const std::string& key, const S3Query& query,
                                    const WebTransfer& transfer) {
    std::optional<WebTransferResult> response;
    RetryWhileUnavailable([&] { response = bucket_.Send(key, query, transfer); });
    if (!response) throw Error(Code::kUnavailable, "the S3 server has lost the upload of " + key);
    return std::move(*response);
  }

  void UploadInParts(const std::string& key, const FilePart& whole) {
    const std::string upload =
        ParseAnswer(SendWithRetries(key, {{"uploads", ""}}, {.method = "POST", .body = FilePart()}))
            .document_element()
            .child_value("UploadId");
    try {
      const Fd parts = SealedFile("parts", DescribeParts(SendParts(key, upload, whole)));
      SendWithRetries(key, {{"uploadId", upload}},
                      {.method = "POST",
                       .headers = {"Content-Type: application/xml"},
                       .body = FilePart::WholeOf(parts.get()),
                       .longest_stall = 5min});
    } catch (const Error&) {
      // The parts would otherwise be kept, and paid for.
      BestEffort("abort an upload to S3",
                 [&] { bucket_.Send(key, {{"uploadId", upload}}, {.method = "DELETE"}); });
      throw;
    }
  }

  // Returns the ETag of each part.
  std::vector<std::string> SendParts(const std::string& key, const std::string& upload,
                                     const FilePart& whole) {
    const uint64_t size = whole.range.size;
    const uint64_t part_size = std::max(kSmallestUploadPart.count, (size / kMostUploadParts) + 1);
    std::vector<std::string> tags((size + part_size - 1) / part_size);
    ForEachInParallel(tags.size(), kConcurrentUploadParts, [&](size_t i) {
      const ByteRange range{i * part_size, std::min(part_size, size - (i * part_size))};
      tags[i] = SendWithRetries(key, {{"partNumber", std::to_string(i + 1)}, {"uploadId", upload}},
                                {.method = "PUT", .body = FilePart{whole.file, range}})
                    .Header("etag");
    });
    return tags;
  }

  static std::string DescribeParts(const std::vector<std::string>& tags) {
    pugi::xml_document document;
    pugi::xml_node list = document.append_child("CompleteMultipartUpload");
    list.append_attribute("xmlns") = "http://s3.amazonaws.com/doc/2006-03-01/";
    for (size_t i = 0; i < tags.size(); ++i) {
      pugi::xml_node part = list.append_child("Part");
      part.append_child("PartNumber").text() = i + 1;
      part.append_child("ETag").text() = tags[i].c_str();
    }
    std::ostringstream text;
    document.save(text, "", pugi::format_raw);
    return text.str();
  }

  S3Bucket bucket_;
  std::string prefix_;  // Empty, or with a slash at its end.
};

}  // namespace

std::shared_ptr<SharedStore> MakeS3Store(std::string_view place) {
  const std::vector<std::string_view> parts = Words(place, "/");
  constexpr const char* kAllowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_";
  if (parts.empty() || parts[0].find_first_not_of(kAllowed) != std::string_view::npos ||
      std::ranges::count(parts, "..") + std::ranges::count(parts, ".") > 0) {
    throw Error(Code::kInvalid, "DSEC_STORE must have the form s3://BUCKET/PREFIX");
  }
  std::string prefix;
  for (size_t i = 1; i < parts.size(); ++i) prefix.append(parts[i]).append("/");
  return std::make_shared<S3Store>(std::string(parts[0]), std::move(prefix));
}

}  // namespace dsec::envspec
