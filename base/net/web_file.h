// Downloads, uploads and deletes files on an HTTP(S) server. The shared store and image builds use
// it. Calls block and are safe from any thread. A failure throws kUnavailable, or kForbidden if the
// server refuses the request.

#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/net/web_transfer.h"
#include "base/os/fd.h"

namespace dsec::inline base {

// Passes the file, or `range` of it, to `sink` in pieces. Returns false if there is no such file.
bool Download(const std::string& url, std::optional<ByteRange> range, const ByteSink& sink);

// Downloads a whole file, and connects only to the endpoints that `may_connect` accepts, also after
// a redirect. It runs on a thread of its own, so it reuses no earlier connection, and it lets other
// fibers run. A refused connection throws kForbidden.
bool DownloadRestricted(const std::string& url,
                        const std::function<bool(const IpEndpoint&)>& may_connect,
                        const ByteSink& sink);

// Uses HTTP PUT.
void Upload(const std::string& url, const Fd& file);

// Uses HTTP DELETE. A missing file is not an error.
void DeleteUrl(const std::string& url);

}  // namespace dsec::inline base
