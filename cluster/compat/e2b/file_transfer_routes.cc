// The plain HTTP routes of the daemon that E2B has in each sandbox: /files, which downloads and
// uploads files of any size, and /health.

#include "cluster/compat/e2b/e2b_routes.h"
#include "cluster/compat/e2b/upload_readers.h"

namespace dsec::cluster::e2b {
namespace {

HttpResponse DownloadE2bFile(const E2bRequest& request) {
  const SandboxCaller caller = request.caller();
  GetRequest get{.user = request.Query("username")};
  get.path = caller.AbsolutePath(request.Query("path"), get.user);
  FilePiece first = caller.Call(api::kGet, get);
  get.offset = first.data.size();
  // A browser must not take the file for a page of this server.
  HttpResponse response{.headers = HttpHeaders{{"content-type", "application/octet-stream"},
                                               {"x-content-type-options", "nosniff"}},
                        .body = std::move(first.data)};
  if (first.last) return response;
  response.more = [caller, get, inode = first.inode,
                   has_ended = false]() mutable -> std::optional<std::string> {
    if (has_ended) return std::nullopt;
    FilePiece piece = caller.Call(api::kGet, get);
    if (piece.inode != inode)
      throw Error(Code::kConflict, "the file was replaced while it was read");
    get.offset += piece.data.size();
    has_ended = piece.last || piece.data.empty();
    return std::move(piece.data);
  };
  return response;
}

Json WriteUploadedFile(const E2bRequest& request, const std::string& path,
                       const PieceReader& read) {
  if (path.empty()) throw Error(Code::kInvalid, "the upload names no path");
  const SandboxCaller caller = request.caller();
  PutRequest put{.user = request.Query("username")};
  put.path = caller.AbsolutePath(path, put.user);
  const auto flush = [&] {
    caller.Call(api::kPut, put);
    put.offset += std::exchange(put.data, {}).size();
  };
  while (const std::optional<std::string> piece = read()) {
    if (put.data.size() + piece->size() > kLargestFilePiece.count) flush();
    put.data += *piece;
  }
  flush();
  return {{"name", put.path.substr(put.path.rfind('/') + 1)}, {"type", "file"}, {"path", put.path}};
}

HttpResponse UploadE2bFiles(const E2bRequest& request) {
  constexpr size_t kMostFiles = 100'000;
  PieceReader body = request.http.read_body;
  if (const std::string encoding = request.http.Header("content-encoding"); encoding == "gzip") {
    body = GunzipReader(body);
  } else if (!encoding.empty() && encoding != "identity") {
    throw Error(Code::kInvalid, "the only content encoding is gzip");
  }
  const std::string path = request.Query("path");
  const std::string type = request.http.Header("content-type");
  Json written = Json::array();
  if (!type.starts_with("multipart/")) {
    written.push_back(WriteUploadedFile(request, path, body));
    return JsonResponse(200, written);
  }
  MultipartReader parts(type, body);
  while (const std::optional<std::string> name = parts.NextPart()) {
    if (written.size() == kMostFiles) throw Error(Code::kTooLarge, "the upload has too many files");
    written.push_back(
        WriteUploadedFile(request, path.empty() ? *name : path, [&] { return parts.ReadPiece(); }));
  }
  return JsonResponse(200, written);
}

// The SDK's is_running() is false if the status is 502.
HttpResponse CheckE2bSandboxHealth(const E2bRequest& request) {
  if (request.caller().InfoIfAlive().state == SandboxState::kRunning) return {.status = 204};
  return JsonResponse(502, {{"code", 502}, {"message", "the sandbox is paused"}});
}

}  // namespace

std::vector<E2bRoute> FileTransferRoutes() {
  return {{"GET", "/files", DownloadE2bFile},
          {"POST", "/files", UploadE2bFiles},
          {"GET", "/health", CheckE2bSandboxHealth}};
}

}  // namespace dsec::cluster::e2b
