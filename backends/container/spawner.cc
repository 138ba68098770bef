#include "backends/container/spawner.h"

#include <sys/socket.h>

#include "backends/container/syscall_filter.h"
#include "backends/guest/program.h"
#include "base/wire.h"

namespace dsec::backend {

void Spawner::Restart() {
  auto [ours, theirs] = MakeSocketPair(SOCK_SEQPACKET);
  // From sealed memory, so that no path from a container leads to a program that could be changed.
  const Fd program = SealedFile("dsec-guest", guest::Program());
  process_ = std::make_unique<Child>(Program{.argv = {"dsec-guest"},
                                             .file = PathOf(kSpawnerSocket + 1),
                                             .environment = Environment(),
                                             .fds = {-1, -1, -1, theirs.get(), program.get()}});
  theirs.Close();
  socket_ = std::make_unique<Stream>(std::move(ours));
  static const std::string kFilter = CompileSyscallFilter();
  Packet packet = Exchange(Encode(SpawnerSettings{kFilter, ids_}),
                           neighbour_ ? std::vector{*neighbour_} : std::vector<int>());
  if (const auto reply = Decode<SpawnReply>(packet.bytes); reply.error) throw Error(*reply.error);
  if (!id_namespace_) id_namespace_ = std::move(packet.fds.at(0));
}

Child Spawner::Spawn(const SpawnPlan& plan, std::span<const int> fds) {
  const auto turn = turn_.Take();
  // An answer that was left unread would be taken for the next one.
  const Shield shield;
  if (process_->WaitUntil(Clock::now())) Restart();
  Packet packet = Exchange(Encode(plan), fds);
  const auto reply = Decode<SpawnReply>(packet.bytes);
  if (packet.fds.empty()) throw reply.error.value_or(Error(Code::kInternal, "out of descriptors"));
  Child child(reply.pid, std::move(packet.fds[0]));
  if (reply.error) throw Error(*reply.error);
  return child;
}

Packet Spawner::Exchange(std::string_view request, std::span<const int> fds) {
  SendPacket(socket_->fd(), request, fds);
  socket_->AwaitReadable();
  Packet packet = ReceivePacket(socket_->fd());
  if (packet.bytes.empty()) throw Error(Code::kInternal, "the container spawner died");
  return packet;
}

}  // namespace dsec::backend
