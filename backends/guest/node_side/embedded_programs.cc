#include "backends/guest/node_side/embedded_programs.h"

asm(".pushsection .rodata\n"
    "kDsecGuestBegin: .incbin \"" DSEC_GUEST_FILE
    "\"\n"
    "kDsecGuestEnd:\n"
    ".popsection");

extern "C" {
[[gnu::visibility("hidden")]] extern const char kDsecGuestBegin[];  // NOLINT(*-c-arrays)
[[gnu::visibility("hidden")]] extern const char kDsecGuestEnd[];    // NOLINT(*-c-arrays)
}

namespace dsec::guest {

std::string_view EmbeddedGuestBinary() { return {&kDsecGuestBegin[0], &kDsecGuestEnd[0]}; }

}  // namespace dsec::guest
