// The owner of a file descriptor, and whole reads and writes through one.

#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/units.h"

namespace dsec {

class Fd {
 public:
  Fd() = default;
  explicit Fd(int number) : number_(number) {}
  Fd(Fd&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(number_, other.number_);
    other.Close();
    return *this;
  }
  ~Fd() { Close(); }

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }
  void Close();

 private:
  int number_ = -1;
};

struct Pipe {
  Fd read;
  Fd write;
};

// Like every descriptor here, these are close-on-exec.
Pipe MakePipe();
std::pair<Fd, Fd> MakeSocketPair(int type);
Fd Duplicate(int fd);
// An anonymous file in memory; and one that nobody can change.
Fd MemoryFile(const char* name);
Fd SealedFile(const char* name, std::string_view content);

void SetNonBlocking(int fd);

// Reads to the end. Throws kTooLarge past `limit`.
std::string ReadAll(int fd, Bytes limit);
// Fills `buffer` unless the file ends first, and returns the count.
size_t ReadAt(int fd, uint64_t offset, std::span<char> buffer);
void WriteAll(int fd, std::string_view bytes);
void WriteAt(int fd, uint64_t offset, std::string_view bytes);

// A message on a SOCK_SEQPACKET socket, with the descriptors that travel beside it.
struct Packet {
  std::string bytes;
  std::vector<Fd> fds;
};

void SendPacket(int socket, std::string_view bytes, std::span<const int> fds);
// The bytes are empty once the peer is gone.
Packet ReceivePacket(int socket);

}  // namespace dsec
