#include "backends/seccomp/intercepted_syscall.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>

namespace dsec::backend {

std::optional<InterceptedSyscall> InterceptedSyscall::Await(Stream& listener) {
  for (;; Yield()) {
    listener.AwaitReadable();
    // Poll first: with no pending notification, the ioctl blocks even with O_NONBLOCK.
    pollfd state{.fd = listener.fd(), .events = POLLIN};
    poll(&state, 1, 0);
    if ((state.revents & POLLHUP) != 0) return std::nullopt;
    seccomp_notif call{};
    if (state.revents != 0 && ioctl(state.fd, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0) {
      return InterceptedSyscall{call, state.fd};
    }
  }
}

void InterceptedSyscall::Finish(int cause) const {
  seccomp_notif_resp response{.id = id, .error = -cause};
  ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

void InterceptedSyscall::ContinueInKernel() const {
  seccomp_notif_resp response{.id = id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
  ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

bool InterceptedSyscall::ReplaceFd(uint32_t number, const Fd& fd) const {
  seccomp_notif_addfd request{.id = id,
                              .flags = SECCOMP_ADDFD_FLAG_SETFD,
                              .srcfd = static_cast<uint32_t>(fd.get()),
                              .newfd = number,
                              .newfd_flags = O_CLOEXEC};
  return ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &request) >= 0;
}

bool InterceptedSyscall::IsWaiting() const {
  return ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &id) == 0;
}

}  // namespace dsec::backend
