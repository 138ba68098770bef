// Decodes the body of an upload piece by piece, so that a file of any size needs little memory:
// from gzip, and from multipart/form-data. file_transfer_routes.cc uses it.

#pragma once

#include <functional>
#include <optional>
#include <string>

namespace dsec::cluster::e2b {

// Returns the next piece of some data, or nullopt at its end.
using PieceReader = std::function<std::optional<std::string>()>;

// The result throws kInvalid if the data is not gzip, or is cut short.
PieceReader GunzipReader(PieceReader compressed);

// Its methods throw kInvalid for a malformed body.
class MultipartReader {
 public:
  // `content_type` is the request's header, which names the boundary.
  MultipartReader(const std::string& content_type, PieceReader body);

  // Moves to the next part, and returns its file name, which is empty if it has none. Returns
  // nullopt after the last part.
  std::optional<std::string> NextPart();
  // The next piece of the current part, or nullopt at its end.
  std::optional<std::string> ReadPiece();

 private:
  void ReadMore();

  PieceReader body_;
  std::string delimiter_;
  std::string unread_ = "\r\n";  // So that the first delimiter looks like the others.
};

}  // namespace dsec::cluster::e2b
