// Uploads are decoded alike however the network splits them, and a damaged one is refused.

#include "cluster/compat/e2b/upload_readers.h"

#include <map>

#include <gmock/gmock.h>

#include "base/codec/digest.h"
#include "base/error.h"

namespace dsec::cluster::e2b {
namespace {

constexpr std::string_view kTwoFileForm =
    "--edge\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a %22b%22\"\r\n\r\n"
    "\r\n--edg\r\n-\r\n"
    "--edge\r\nContent-Disposition: form-data; name=\"file\"; filename=\"empty\"\r\n\r\n"
    "\r\n--edge--\r\n";

PieceReader InPiecesOf(size_t size, std::string_view data) {
  return [size, data]() mutable -> std::optional<std::string> {
    if (data.empty()) return std::nullopt;
    const std::string_view piece = data.substr(0, size);
    data.remove_prefix(piece.size());
    return std::string(piece);
  };
}

std::string JoinPieces(const PieceReader& read) {
  std::string all;
  while (const std::optional<std::string> piece = read()) all += *piece;
  return all;
}

std::map<std::string, std::string> FilesOfForm(PieceReader body) {
  MultipartReader parts("multipart/form-data; boundary=edge", std::move(body));
  std::map<std::string, std::string> files;
  while (const std::optional<std::string> name = parts.NextPart()) {
    files[*name] = JoinPieces([&] { return parts.ReadPiece(); });
  }
  return files;
}

TEST(UploadReadersTest, AFormGivesTheSameFilesInPiecesOfAnySize) {
  for (size_t size = 1; size <= kTwoFileForm.size(); ++size) {
    EXPECT_THAT(FilesOfForm(InPiecesOf(size, kTwoFileForm)),
                testing::ElementsAre(testing::Pair("a \"b\"", "\r\n--edg\r\n-"),
                                     testing::Pair("empty", "")));
  }
}

TEST(UploadReadersTest, AFormThatIsCutShortIsRefused) {
  for (size_t size = 0; size < kTwoFileForm.size() - 2; ++size) {
    EXPECT_THROW(FilesOfForm(InPiecesOf(7, kTwoFileForm.substr(0, size))), Error) << size;
  }
}

TEST(UploadReadersTest, GzipMembersAreJoinedAndDamageIsRefused) {
  const std::string hello = DecodeBase64("H4sIAAAAAAAAA8tIzcnJBwCGphA2BQAAAA==");
  const std::string twice = hello + hello;
  for (size_t size = 1; size <= twice.size(); ++size) {
    EXPECT_EQ(JoinPieces(GunzipReader(InPiecesOf(size, twice))), "hellohello");
  }
  EXPECT_THROW(JoinPieces(GunzipReader(InPiecesOf(9, twice.substr(0, twice.size() - 1)))), Error);
  EXPECT_THROW(JoinPieces(GunzipReader(InPiecesOf(9, "not gzip"))), Error);
}

}  // namespace
}  // namespace dsec::cluster::e2b
