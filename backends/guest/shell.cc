#include "backends/guest/shell.h"

#include <unistd.h>

#include "backends/guest/launch.h"
#include "base/text.h"

namespace dsec::guest {
namespace {

// 8 is the shell's first standard output, out of reach of a script's `exec >log`.
static_assert(kScriptFd == 7 && kReportFd == 9, "the scripts below spell them out");

// Silenced, so that `set -x` does not show it.
constexpr std::string_view kReport = R"({ \command printf '%d\n' "$?" >&9; } 2>/dev/null)";

constexpr std::string_view kPrintState = R"sh(
if [ -n "${BASH_VERSION-}" ]; then
  shopt -p
  for _dsec_name in $(compgen -v); do
    case $_dsec_name in
      BASH_ENV) declare -p BASH_ENV ;;
      BASH*|EUID|UID|PPID|SHELLOPTS|RANDOM|SRANDOM|SECONDS|LINENO|EPOCH*|FUNCNAME|GROUPS) ;;
      DIRSTACK|PIPESTATUS|HISTCMD|IFS|_|_dsec_name|_dsec_ifs) ;;
      *) declare -p "$_dsec_name" ;;
    esac
  done
  declare -f
  alias -p
  [ -z "${_dsec_ifs+set}" ] || printf 'IFS=%q\n' "$_dsec_ifs"
else
  set | while IFS= read -r _dsec_line; do
    case $_dsec_line in PPID=*|LINENO=*|_=*|_dsec_ifs=*) ;; *) printf '%s\n' "$_dsec_line" ;; esac
  done
  export -p
fi
echo '_dsec_old=${OLDPWD-}; cd -- "$PWD"; OLDPWD=$_dsec_old; unset _dsec_old'
echo "umask $(umask)"
)sh";

}  // namespace

std::vector<std::string> SessionArgv(const std::vector<std::string>& shell) {
  if (shell.empty()) return {access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh", "-s"};
  std::vector<std::string> argv = shell;
  argv.emplace_back(R"(exec "$0" -s)");
  return argv;
}

std::string SessionPrologue(bool restore) {
  std::string line = "exec 8>&1\n";
  if (restore) line += "{ \\command . /proc/self/fd/7; } </dev/null >/dev/null 2>&1; exec 7<&-\n";
  return line;
}

std::string SessionLine(std::string_view script) {
  // Through `command`, a syntax error in the script does not end a POSIX shell.
  return "\\command eval " + ShellQuote(script) + " </dev/null 8>&- 9>&-; " + std::string(kReport) +
         "\n";
}

std::string SaveStateLine() {
  // The subshell leaves the session as it was. Options are printed outside it, and restored last.
  return R"({ (set +eux; [ -z "${IFS+set}" ] || _dsec_ifs=$IFS; [ -z "${BASH_VERSION-}" ] || unset IFS)" +
         std::string(kPrintState) + ") && set +o; } </dev/null >&8 2>/dev/null; " +
         std::string(kReport) + "\n";
}

}  // namespace dsec::guest
